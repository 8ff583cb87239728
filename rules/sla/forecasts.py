"""Warns of a pipeline's deadline as soon as one of its ancestors fails or passes its latest start.

A pipeline is looked at when a due time comes, at the earliest latest start of what has not begun, and when
an ancestor has a setback. So the events of a healthy one cause no look.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...messages.definition import Definition
from ..runs.model import Run
from ..times import timetable
from ..upstreams.periods import upstream_key
from . import alarms, incidents, risks
from .ancestors import ANY_TIME, PipelineSource, is_pipeline
from .causes import blame_root
from .deadline_ranges import next_time
from .deadlines import Check
from .evidence import automatic_run
from .latest_starts import Job
from .model import AncestorMark, Ancestry, DeadlineRange, DeadlineRecord, Evidence, Forecast, Judgement, Unmet
from .roots import NOTABLE_WAIT_SECONDS, Roots

_MAX_TIMES_A_LOOK = 100
_MAX_ANCESTORS = 2_000
# Another shard may be behind with its events, as after an outage. So a delay there must be seen twice, this
# far apart, and not so far that an outage can lie between.
CONFIRM_SECONDS = 3.0
_CONFIRM_WITHIN_SECONDS = 30.0


class _Risk(NamedTuple):
    check: Check
    job: Job
    limit: float
    has_failed: bool


def look_if_due(out: Judgement, evidence: Evidence, roots: Roots, watermark: float, now: float) -> None:
    """Looks at the schedule's pipeline if there is a reason to, and sets when to look again."""
    if _is_look_due(out.record, evidence, roots.outlooks.pipeline.source, watermark):
        _Look(out, evidence, roots, now).make()
    if (look_time := out.record.forecast and out.record.forecast.look_time) and out.record.wake_time:
        out.record = replace(out.record, wake_time=min(out.record.wake_time, look_time))


def needs_forecast(definition: Definition) -> bool:
    return definition.sla is not None and (is_pipeline(definition) or definition.pool is not None)


def _is_look_due(
    record: DeadlineRecord, evidence: Evidence, source: PipelineSource, watermark: float
) -> bool:
    forecast = record.forecast
    if forecast is None or evidence.is_forecast_stale or not record.ranges:
        return True
    # A run that has ended may have mended a root, or given the durations that were lacking.
    has_ended = any(
        all(not run.is_open for run in evidence.runs.get(time, ())) for time in evidence.dirty_times
    )
    return (
        (forecast.look_time or math.inf) <= watermark
        or (has_ended and bool(forecast.lacks_history or forecast.roots))
        or source.fingerprint(record.key, ANY_TIME) != forecast.own_fingerprint
    )


class _Look:
    """Goes through the due times that have a deadline ahead, up to the first that is still to come."""

    def __init__(self, out: Judgement, evidence: Evidence, roots: Roots, now: float) -> None:
        self._out = out
        self._evidence = evidence
        self._roots = roots
        self._outlooks = roots.outlooks
        self._pipeline = roots.outlooks.pipeline
        self._now = now
        self._key = out.record.key
        self._before = out.record.forecast or Forecast()
        self._look_time = math.inf
        self._suspected_time: float | None = None
        self._lacks_history = self._has_unwarned = self._is_needed = False
        self._warned_roots: dict[int, Job] = {}
        self._on_course: list[Unmet] = []
        self._standing: list[Unmet] = []
        self._start_limits: dict[Job, float] = {}

    def make(self) -> None:
        out, before = self._out, self._before
        ranges = tuple(self._look_at_range(each) for each in out.record.ranges)
        out.record = replace(out.record, ranges=ranges)
        if self._on_course:
            incidents.note_on_course(out, self._on_course, self._standing, self._now)
        marks, latest_starts = self._marks(), self._outlooks.latest_starts_in_pools(self._start_limits)
        digest = zlib.crc32(msgspec.msgpack.encode((marks, sorted(latest_starts.items()))))
        if digest != before.digest:
            out.ancestry = Ancestry(marks, latest_starts)
        forecast = Forecast(
            look_time=None if self._look_time == math.inf else self._look_time,
            suspected_time=self._suspected_time,
            roots=tuple(self._warned_roots.items()),
            cleared_until=max([before.cleared_until, *(each.nominal_time for each in self._on_course)]),
            lacks_history=self._lacks_history,
            own_fingerprint=self._pipeline.source.fingerprint(self._key, ANY_TIME),
            digest=digest,
        )
        out.record = replace(out.record, forecast=forecast if self._is_needed else None)

    def _look_at_range(self, deadline_range: DeadlineRange) -> DeadlineRange:
        """Looks at a range's due times. Its risk cursor moves past those with no deadline ahead any more."""
        definition = self._evidence.definitions[deadline_range.definition_revision]
        if not needs_forecast(definition):
            return deadline_range
        self._is_needed, withdrawal = True, deadline_range.withdrawal
        source, cursor, is_leading = self._pipeline.source, deadline_range.risk_cursor, True
        for count, time in enumerate(islice(self._times(deadline_range, definition), _MAX_TIMES_A_LOOK), 1):
            runs = [source.with_steps(run) for run in source.runs(self._key, time)]
            checks = risks.checks_ahead(deadline_range, definition, time, runs, self._now)
            if withdrawal is not None and time > withdrawal.after:
                checks = []
            is_leading &= not checks and time <= self._now
            cursor = time if is_leading and is_pipeline(definition) else cursor
            if checks:
                self._look_at_time(deadline_range, definition, time, checks, runs)
            if count == _MAX_TIMES_A_LOOK:
                self._look_again(
                    self._now + (NOTABLE_WAIT_SECONDS if is_leading else _CONFIRM_WITHIN_SECONDS)
                )
        return replace(deadline_range, risk_cursor=cursor)

    def _times(self, deadline_range: DeadlineRange, definition: Definition) -> Iterator[int]:
        table, judged = timetable(definition.times), min(deadline_range.cursors)
        time = next_time(
            deadline_range, table, max(judged, deadline_range.risk_cursor * is_pipeline(definition))
        )
        while time is not None:
            yield time
            if time > self._now:
                self._look_again(time)
                return
            time = next_time(deadline_range, table, time)

    def _look_at_time(
        self,
        deadline_range: DeadlineRange,
        definition: Definition,
        time: int,
        checks: list[Check],
        runs: Sequence[Run],
    ) -> None:
        found = [self._risk(definition, time, check) for check in checks]
        if not is_pipeline(definition):
            return  # it is here only for its pool
        risk = min(filter(None, found), key=lambda each: each.limit, default=None)
        warned_root = next((Job(*root) for its, root in self._before.roots if its == time), None)
        unmet = Unmet(checks[0].step, checks[0].violation_type, time, is_warning=True)
        if time not in self._out.record.warned:
            is_certain = risk is not None and self._is_certain(risk, definition)
            if risk and is_certain and self._warn(deadline_range, time, risk, automatic_run(runs)):
                self._standing.append(
                    replace(unmet, step=risk.check.step, violation_type=risk.check.violation_type)
                )
            else:
                self._has_unwarned = True
        elif risk is None and warned_root is not None and self._is_mended(warned_root):
            self._on_course.append(unmet)
            self._has_unwarned = True
        else:
            self._standing.append(unmet)
            if risk is not None and risk.has_failed:
                warned_root = self._roots.chain(risk.job, self._now)[-1].ancestor.job
            if warned_root is not None:
                self._warned_roots[time] = warned_root

    def _risk(self, definition: Definition, time: int, check: Check) -> _Risk | None:
        """Returns the risk to one deadline, or else notes when there can first be one."""
        # Of a step that the job reports itself, all that is known is that the run must have begun.
        is_reported = bool(check.step) and check.step not in definition.steps
        is_start = is_reported or check.violation_type == "START_TIME_BREACH"
        job = self._pipeline.job_of(self._key, time, check.step, is_start=is_start)
        outlook, limit = self._outlooks[job], check.time_for(time).limit
        start_limit = limit - (0.0 if is_start else self._outlooks.seconds_of(job))
        self._start_limits[job] = min(start_limit, self._start_limits.get(job, start_limit))
        self._lacks_history |= not outlook.has_history
        if not is_pipeline(definition) or self._pipeline.is_failure_handler(job):
            return None
        if outlook.failed or (outlook.start if is_start else outlook.end) > limit:
            return _Risk(check, job, limit, outlook.failed is not None)
        if (
            seconds := outlook.seconds_to_start if is_start else outlook.seconds_to_end
        ) > NOTABLE_WAIT_SECONDS:
            self._look_again(limit - seconds + NOTABLE_WAIT_SECONDS)
        self._look_again(outlook.failure_time)
        return None

    def _is_certain(self, risk: _Risk, definition: Definition) -> bool:
        """Says whether to warn now. A failure is on record, but a delay may only be an event that is late."""
        if risk.has_failed or not (definition.after or self._evidence.lacks_events):
            return True
        since = self._before.suspected_time
        if (
            self._evidence.lacks_events
            or since is None
            or not 0 <= self._now - since <= _CONFIRM_WITHIN_SECONDS
        ):
            since = self._now
        if self._outlooks.proven_time >= since + CONFIRM_SECONDS:
            return True
        self._suspected_time = since
        self._look_again(since + CONFIRM_SECONDS)
        return False

    def _is_mended(self, root: Job) -> bool:
        return self._pipeline[self._pipeline.end_of(root.key, root.nominal_time)].status == "done"

    def _warn(self, deadline_range: DeadlineRange, time: int, risk: _Risk, run: Run | None) -> bool:
        chain, outlook = self._roots.chain(risk.job, self._now), self._outlooks[risk.job]
        blame = blame_root(self._pipeline, chain, risk.job, self._now)
        predicted_end = outlook.predicted_end if outlook.has_history else None
        if predicted_end is not None:
            prediction = alarms.prediction(predicted_end, risk.check.timezone, is_rerun=risk.has_failed)
            blame = blame._replace(why=f"{blame.why}. {prediction}")
        is_sent = risks.warn(
            self._out, deadline_range, time, risk.check, run, blame, self._now, predicted_end
        )
        if is_sent:
            self._warned_roots[time] = chain[-1].ancestor.job
        return is_sent

    def _look_again(self, time: float) -> None:
        self._look_time = min(
            self._look_time, max(time, self._outlooks.proven_time + NOTABLE_WAIT_SECONDS / 10)
        )

    def _marks(self) -> list[AncestorMark]:
        """Returns what to poll: the roots that were warned of, and all ancestors while a warning is to come.

        The schedule's own changes need no polling, since they leave dirty marks.
        """
        source = self._pipeline.source
        times = {root[:2] for root in self._warned_roots.values()}
        if self._has_unwarned:
            times.update((key, ANY_TIME) for key in _schedules_before(source, self._key))
        return [
            AncestorMark(key, time, source.fingerprint(key, time))
            for key, time in sorted(times)
            if key != self._key
        ]


def _schedules_before(source: PipelineSource, key: str) -> list[str]:
    """Returns a schedule and all that it waits for, directly or not, the nearest first."""
    keys, seen = [key], {key}
    for each in keys:
        for link in schedule.definition.after if (schedule := source.schedule(each)) else ():
            if (other := upstream_key(each, link)) not in seen and len(keys) < _MAX_ANCESTORS:
                seen.add(other)
                keys.append(other)
    return keys
