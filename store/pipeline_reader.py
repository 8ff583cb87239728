"""Reads the runs, steps and upstreams that a deadline depends on, whichever shards they are on."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import islice

from ..messages.definition import Definition
from ..messages.names import format_run_id
from ..rules.runs.model import Run, Schedule
from ..rules.sla.ancestors import ANY_TIME, MIN_SAMPLES, Pipeline, Upstreams, Usual, usual_of
from ..rules.sla.causes import usual_duration
from ..rules.sla.latest_starts import Job
from ..rules.sla.outlooks import Outlooks
from ..rules.sla.roots import Roots
from ..rules.times import timetable
from ..rules.upstreams.history import History
from ..rules.upstreams.periods import Needed, needed_times, upstream_key
from ..rules.upstreams.readiness import Known, Span
from .records import pack
from .store import Store

_MAX_SAMPLES = 10
_MAX_RUNS_SEARCHED = 40
_MAX_MANUAL_RUNS = 1_000
# A large graph has fewer samples, so that about this many steps' rows are read for its durations.
_MAX_STEP_SAMPLES = 2_000
# Of one upstream's due times that a run needs, this many are read, and this many unfinished ones followed.
_MAX_TIMES_READ = 50_000
_MAX_TIMES_FOLLOWED = 25


def read_roots(store: Store, now: float, proven_time: float) -> Roots:
    """Returns a view of all pipelines that reads as it is asked. It is good for one snapshot."""
    return Roots(Outlooks(Pipeline(PipelineReader(store), now), proven_time))


def stale_dependants(store: Store, shard: int) -> list[str] | None:
    """Returns a shard's schedules with an ancestor that has changed, or None if none has any ancestor."""
    if not (marks := store.deadlines.ancestor_marks(shard)):
        return None
    reader = PipelineReader(store)
    reader.read_ahead(mark.ancestor for mark in marks)
    stale = [
        mark for mark in marks if reader.fingerprint(mark.ancestor, mark.nominal_time) != mark.fingerprint
    ]
    return store.deadlines.holders_of_marks(shard, stale)


class PipelineReader:
    """Is the store's `PipelineSource`. It reads each thing once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Known | None] = {}
        self.definition = cache(self._definition)
        self.runs = cache(self._runs)
        self.usual = cache(self._usual)
        self._deciding_times = cache(self._find_deciding_times)
        self._with_steps: dict[str, Run] = {}
        self._upstreams: dict[tuple[str, int], Upstreams] = {}

    def with_steps(self, run: Run) -> Run:
        if run.run_id not in self._with_steps:
            self._with_steps[run.run_id] = self._store.ledger.with_steps(run)
        return self._with_steps[run.run_id]

    def upstreams(self, key: str, nominal_time: int, run: Run | None) -> Upstreams:
        if (key, nominal_time) not in self._upstreams:
            self._upstreams[key, nominal_time] = self._find_upstreams(key, nominal_time, run)
        return self._upstreams[key, nominal_time]

    def fingerprint(self, key: str, nominal_time: int) -> int:
        if (known := self._known_of(key)) is None:
            return 0
        record = known.record
        if nominal_time == ANY_TIME:
            return zlib.crc32(pack((record.revision, record.setback_count, record.manual_count)))
        runs = sorted(self.runs(key, nominal_time), key=lambda run: run.suffix)
        rows = [(run.suffix, run.is_open or run.state, run.skip_time) for run in runs]
        return zlib.crc32(pack((record.revision, record.setback_count, rows)))

    def schedule(self, key: str) -> Schedule | None:
        known = self._known_of(key)
        definition = self.definition(key, known.record.definition_revision) if known else None
        return Schedule(known.record, definition, {}) if known and definition else None

    def read_ahead(self, keys: Iterable[str]) -> None:
        """Reads many schedules' records at once."""
        absent = set(keys) - self._known.keys()
        self._known |= dict.fromkeys(absent) | self._store.upstreams.known(absent)

    def _known_of(self, key: str) -> Known | None:
        if key not in self._known:
            self.read_ahead([key])
        return self._known[key]

    def _definition(self, key: str, revision: int) -> Definition | None:
        return self._store.schedules.definitions_without_input([(key, revision)]).get((key, revision))

    def _history(self, key: str) -> History | None:
        return known.history if (known := self._known_of(key)) else None

    def _runs(self, key: str, nominal_time: int) -> Sequence[Run]:
        ledger, known = self._store.ledger, self._known_of(key)
        if known is None:
            return []
        runs = list(ledger.load([format_run_id(key, nominal_time)]).values())
        if not runs and nominal_time <= known.record.cursor:
            before = ledger.last_automatic_by(key, nominal_time)
            runs = [run for run in before if (run.last_nominal_time or 0) >= nominal_time]
        if known.record.manual_count:
            manual = self._store.inspection.manual_runs_at(key, nominal_time, _MAX_MANUAL_RUNS)
            runs += (run for run in manual if not run.is_trigger)
        return runs

    def _find_upstreams(self, key: str, time: int, run: Run | None) -> Upstreams:
        schedule = self.schedule(key)
        if schedule is None or not schedule.definition.after or (history := self._history(key)) is None:
            return Upstreams()
        definition, is_backfill = schedule.definition, run is not None and run.from_backfill
        previous = run.previous_nominal_time if run and is_backfill else history.previous_before(time)
        jobs = []
        for link in definition.after:
            other = upstream_key(key, link)
            needed = needed_times(self._history(other), link, time, previous, is_backfill=is_backfill)
            jobs += [Job(other, each) for each in (self._deciding_times(other, needed) if needed else [time])]
        return Upstreams(jobs, _give_up_time(definition, time, run))

    def _find_deciding_times(self, key: str, needed: Needed) -> list[int]:
        """Returns the first unfinished times, the first that went wrong, the last, and the last to finish."""
        first, last = needed.first or 0, needed.last or 0
        if first == last:
            return [last]
        times = list(islice(needed.times(), _MAX_TIMES_READ))
        outcomes = self._store.upstreams.outcomes([Span(key, first, times[-1])])
        found = {time: outcomes[key, time] for time in times if (key, time) in outcomes}
        settled = {time: outcome.time for time, outcome in found.items() if outcome.is_settled}
        return sorted(
            {
                *islice((time for time in found if time not in settled), _MAX_TIMES_FOLLOWED),
                *islice((time for time in times if time not in found), _MAX_TIMES_FOLLOWED),
                max(settled, key=settled.__getitem__, default=last),
                last,
            }
        )

    def _usual(self, key: str) -> Mapping[str, Usual]:
        if (schedule := self.schedule(key)) is None:
            return {}
        steps = schedule.definition.steps
        newest = islice(
            self._store.inspection.runs_back_from(key, schedule.record.cursor), _MAX_RUNS_SEARCHED
        )
        if not steps:
            successes = (run for run in newest if run.state == "succeeded" and not run.is_trigger)
            usual = usual_of(list(islice(successes, _MAX_SAMPLES))) or self._remembered(key)
            return {"": usual} if usual else {}
        samples: dict[str, list[Run]] = {}
        ended = (run for run in newest if run.state in ("succeeded", "failed") and not run.manual)
        for run in islice(ended, max(MIN_SAMPLES, min(_MAX_SAMPLES, _MAX_STEP_SAMPLES // len(steps)))):
            for name, step in self.with_steps(run).step_runs.items():
                if step.state == "succeeded" or step.reason == "not_needed":
                    samples.setdefault(name, []).append(step)
        return {name: usual for name, its in samples.items() if (usual := usual_of(its))}

    def _remembered(self, key: str) -> Usual | None:
        """Returns what the monitor has noted of a schedule with deadlines, which outlives its runs."""
        for record in self._store.deadlines.records([key]):
            if (seconds := usual_duration(record)) is not None:
                return Usual(seconds, record.reports_starts)
        return None


def _give_up_time(definition: Definition, time: int, run: Run | None) -> float | None:
    if definition.on_upstream_timeout != "run":
        return None
    if definition.upstream_timeout_seconds is None:
        return timetable(definition.times).next_after(time)
    late_seconds = run.upstream_wait.late_seconds if run and run.upstream_wait else 0.0
    return (run.actual_time if run else time) + late_seconds + definition.upstream_timeout_seconds
