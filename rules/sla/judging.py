"""Judges one schedule's deadlines: those that have passed were met or breached.

`judge` is the SLA monitor's transition. A later event can still prove a violation wrong, and retract it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta

from msgspec.structs import replace

from ...messages.definition import Definition
from ..runs.model import Run
from ..times import Timetable, timetable
from . import alarms, forecasts, incidents, risks
from .causes import blame
from .deadline_ranges import fallen_spans, last_fallen, last_unexcused, next_limit
from .deadlines import Check, checks_of
from .evidence import (
    automatic_run,
    could_have_met,
    existed_by,
    happened_time,
    is_excused,
    is_not_needed,
    may_have_begun_unheard,
)
from .model import (
    DeadlineRange,
    DeadlineRecord,
    Evidence,
    Judgement,
    NominalSpan,
    StoredViolation,
    Tally,
    Unmet,
)
from .waivers import cover_of, is_waived, unwaived_parts

# With more due times than this in one pass, those that never had a chance are one violation with a count.
_MAX_SINGLE_VERDICTS = 100
# How long a start deadline waits for the word that a job which was claimed ahead has begun.
_BEGINNING_SECONDS = 0.25


def spans_to_read(
    record: DeadlineRecord,
    definitions: Mapping[int, Definition],
    dirty_times: Iterable[int],
    watermark: float,
) -> set[NominalSpan]:
    """Returns the nominal times whose runs `judge` will look at."""
    spans = {NominalSpan(time - 1, time) for time in dirty_times}
    spans.update(fallen_spans(record, definitions, watermark))
    spans.update(risks.spans_to_look_at(record, definitions, watermark))
    return spans


def count_backlog(spans: Iterable[NominalSpan], definitions: Mapping[int, Definition]) -> int:
    """Returns about how many verdicts it takes to judge those spans that have several due times."""
    return sum(
        min(_MAX_SINGLE_VERDICTS, max(timetable(d.times).count_between(*span) for d in definitions.values()))
        for span in spans
        if span.last - span.after > 1
    )


def judge(record: DeadlineRecord, evidence: Evidence, watermark: float, now: float) -> Judgement:
    """Judges the deadlines that had passed by `watermark`, and what has changed about the dirty times."""
    newest = evidence.newest_definition
    out = Judgement(record, labels=newest.labels if newest else {}, windows=evidence.windows)
    for violation in evidence.violations:
        review(out, violation, evidence.runs.get(violation.nominal_time, []), now)
    changed = [run for time in evidence.dirty_times if (run := automatic_run(evidence.runs.get(time, [])))]
    for run in changed:
        risks.warn_if_over(out, run, evidence, now)
        risks.warn_if_retry_is_late(out, run, evidence, now)

    ranges = []
    for deadline_range in record.ranges:
        deadline_range = risks.look_ahead(out, deadline_range, evidence, watermark, now)
        ranges.append(_judge_range(out, deadline_range, evidence, watermark, now))
    # Durations come last: what was read was chosen by the ones known before.
    record = out.record
    for run in changed:
        record = risks.sample_duration(record, run)

    kept, wake_times = [], []
    for deadline_range, held_until in ranges:
        definition = evidence.definitions[deadline_range.definition_revision]
        if (limit := next_limit(deadline_range, definition)) is not None:
            kept.append(deadline_range)
            limit = max(limit, held_until)
            wake_times.append(min(limit, risks.next_look_time(record, deadline_range, definition) or limit))
    record = replace(record, ranges=tuple(kept), wake_time=min(wake_times, default=None))
    out.record = replace(record, warned=risks.forget_old_warnings(record)) if record.warned else record
    if evidence.roots is not None:
        forecasts.look_if_due(out, evidence, evidence.roots, watermark, now)
    if out.record.incident is not None:
        incidents.close_if_over(out, evidence, now)
    return out


def _judge_range(
    out: Judgement, deadline_range: DeadlineRange, evidence: Evidence, watermark: float, now: float
) -> tuple[DeadlineRange, float]:
    """Judges the range's deadlines that had passed by `watermark`.

    Returns it with its cursors moved, and the time until which a verdict is held back, or 0.
    """
    definition = evidence.definitions[deadline_range.definition_revision]
    table = timetable(definition.times)
    cursors, held_until = [], 0.0
    for check, cursor in zip(checks_of(definition), deadline_range.cursors, strict=True):
        last = last_fallen(deadline_range, table, check, cursor, watermark)
        if evidence.complete_until is not None:
            last = max(cursor, min(last, evidence.complete_until))
        if last > cursor and (held := _held_until(check, last, evidence.runs.get(last, []))) > watermark:
            last, held_until = last - 1, max(held_until, held)
        if (until := last_unexcused(deadline_range, table, check, NominalSpan(cursor, last))) > cursor:
            _Verdicts(out, deadline_range, definition, check, evidence, now).judge(NominalSpan(cursor, until))
        cursors.append(last)
    return replace(deadline_range, cursors=tuple(cursors)), held_until


def _held_until(check: Check, nominal_time: int, runs: Sequence[Run]) -> float:
    """Returns until when a worker may yet say that the job began in time, or 0."""
    if check.violation_type != "START_TIME_BREACH" or not may_have_begun_unheard(runs, check.step):
        return 0.0
    if happened_time(runs, check.step, check.violation_type) is not None:
        return 0.0
    return check.time_for(nominal_time).limit + _BEGINNING_SECONDS


def review(out: Judgement, violation: StoredViolation, runs: Sequence[Run], now: float) -> None:
    """Notes when a late thing finally happened, and retracts the violation if that was in time after all."""
    happened = happened_time(runs, violation.step, violation.violation_type)
    is_final = violation.retracted_time is not None or violation.count > 1
    if is_final or happened in (None, violation.happened_time):
        return
    is_news = violation.happened_time is None
    violation = replace(violation, happened_time=happened)
    if happened is not None and happened <= violation.limit:
        violation = replace(violation, retracted_time=now)
        nominal_time, what = violation.nominal_time, (violation.day, violation.step, violation.violation_type)
        out.tallies.append(Tally(*what, violation.cause, -1, nominal_time, nominal_time))
        out.tallies.append(Tally(*what, "met", 1, nominal_time, nominal_time, violation.margin_seconds))
    if happened is not None and (is_news or violation.retracted_time is not None):
        incidents.announce_happening(out, violation, happened, now)
    out.changed_violations.append(violation)


class _Verdicts:
    """Judges one check, over the due times whose deadline has just passed."""

    def __init__(
        self,
        out: Judgement,
        deadline_range: DeadlineRange,
        definition: Definition,
        check: Check,
        evidence: Evidence,
        now: float,
    ) -> None:
        self._out = out
        self._range = deadline_range
        self._evidence = evidence
        self._labels = definition.labels
        self._cover = cover_of(evidence.windows, out.record.key, definition.labels)
        self._table = timetable(definition.times)
        self._check = check
        self._runs = evidence.runs
        self._now = now

    def judge(self, span: NominalSpan) -> None:
        table = self._table
        times: list[int] = []
        time = table.next_after(span.after)
        while time is not None and time <= span.last and len(times) <= _MAX_SINGLE_VERDICTS:
            times.append(time)
            time = table.next_after(time)
        if len(times) <= _MAX_SINGLE_VERDICTS:
            for time in times:
                self._judge_one(time)
            return
        after = span.after
        for time in sorted(time for time in self._runs if span.after < time <= span.last):
            is_due = table.next_after(time - 1) == time
            limit = self._check.time_for(time).limit
            if is_due and (
                could_have_met(self._runs[time], limit, self._range.deleted_time)
                or self._is_waived(time, limit)
            ):
                self._raise_all(NominalSpan(after, time - 1))
                self._judge_one(time)
                after = time
        self._raise_all(NominalSpan(after, span.last))

    def _judge_one(self, nominal_time: int) -> None:
        check, runs = self._check, self._runs.get(nominal_time, [])
        limit = check.time_for(nominal_time).limit
        happened = happened_time(runs, check.step, check.violation_type)
        day = _day_of(self._table, nominal_time)
        if happened is not None and happened <= limit:
            self._tally(day, "met", 1, nominal_time, nominal_time, limit - happened)
            incidents.note_met(self._out, check, nominal_time, self._now)
        elif not (
            is_excused(automatic_run(runs), limit, self._range.deleted_time)
            or is_not_needed(runs, check.step)
            or self._is_waived(nominal_time, limit)
        ):
            self._tally(day, self._raise(nominal_time, happened).cause, 1, nominal_time, nominal_time)

    def _is_waived(self, nominal_time: int, limit: float) -> bool:
        windows, run = self._evidence.windows, automatic_run(self._runs.get(nominal_time, []))
        return is_waived(windows, self._out.record.key, self._labels, nominal_time, run, limit)

    def _is_lost_to_window(self, nominal_time: int, limit: float) -> bool:
        """Says whether a window would have kept the run from its deadline even with the scheduler up."""
        cover = self._cover
        if cover is None or not (period := cover.period(nominal_time)).spans:
            return False
        return period.skipping is not None or cover.clear_time(nominal_time) >= limit

    def _raise_all(self, span: NominalSpan) -> None:
        for part in unwaived_parts(self._cover, span):
            self._raise_together(part)

    def _raise_together(self, span: NominalSpan) -> None:
        """Raises one violation for all the due times of the span."""
        days = list(_by_day(self._table, span))
        count = sum(count for *_, count in days)
        if count == 1:
            self._judge_one(days[0][0])
        elif count:
            violation = self._raise(days[0][0], None, count, days[-1][1])
            for first, last, its_count in days:
                self._tally(_day_of(self._table, first), violation.cause, its_count, first, last)

    def _raise(
        self, nominal_time: int, happened: float | None, count: int = 1, last: int | None = None
    ) -> StoredViolation:
        check, run = self._check, automatic_run(self._runs.get(nominal_time, []))
        expected_time, limit = check.time_for(nominal_time)
        if run is not None and run.actual_time <= limit and not existed_by(run, limit):
            run = None  # after an outage, the verdict does not depend on whether the catch-up came first
        found = blame(self._out.record, self._range, self._evidence, run, check, limit)
        cause, why = found.cause, found.why
        if run is None and cause == "scheduler_delay" and self._is_lost_to_window(nominal_time, limit):
            cause, why = "window", "it fell in a maintenance window"
        if (last or nominal_time) > (self._out.record.last_violation or (0, ""))[0]:
            self._out.record = replace(self._out.record, last_violation=(last or nominal_time, cause))
        violation = StoredViolation(
            nominal_time=nominal_time,
            step=check.step,
            violation_type=check.violation_type,
            run_id=run.run_id if run else None,
            expected_time=expected_time,
            limit=limit,
            detected_time=self._now,
            cause=cause,
            timezone=check.timezone,
            day=_day_of(self._table, nominal_time),
            happened_time=happened,
            count=count,
            last_nominal_time=last,
            put_late=found.put_late,
            blocked_by=found.blocked_by,
            root_cause=found.root_cause,
        )
        self._out.new_violations.append(violation)
        is_deleted = self._range.deleted_time is not None
        unmet = Unmet(check.step, check.violation_type, last or nominal_time, is_deleted=is_deleted)
        alarm = alarms.alarm(self._out.record.key, violation, why)
        incidents.announce_problem(self._out, alarm, unmet, count, self._now)
        if happened is not None:
            incidents.announce_happening(self._out, violation, happened, self._now)
        return violation

    def _tally(
        self, day: str, outcome: str, count: int, first: int, last: int, margin: float | None = None
    ) -> None:
        step, violation_type = self._check.step, self._check.violation_type
        self._out.tallies.append(Tally(day, step, violation_type, outcome, count, first, last, margin))


def _day_of(table: Timetable, nominal_time: int) -> str:
    return datetime.fromtimestamp(nominal_time, table.zone).date().isoformat()


def _by_day(table: Timetable, span: NominalSpan) -> Iterator[tuple[int, int, int]]:
    """Yields the first due time, the last and their count, for each local day of the span that has any."""
    first = table.next_after(span.after)
    while first is not None and first <= span.last:
        tomorrow = datetime.fromtimestamp(first, table.zone).date() + timedelta(days=1)
        end = max(first, min(span.last, int(datetime.combine(tomorrow, time(), table.zone).timestamp()) - 1))
        yield first, table.previous_before(end + 1) or first, table.count_between(first - 1, end)
        first = table.next_after(end)
