"""Watches every commit, for the promises that must hold at each moment and not only at the end."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import astuple

from dueline.messages.definition import Definition
from dueline.rules.runs.model import Run
from dueline.store.records import unpack_run, unpack_violation
from dueline.store.shard.rows import ViolationRow
from dueline.store.shard.writes import ShardWrite
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.verdicts import Verdicts
from tests.simulator.workers import Job

# A worker's late word may overturn these, and no other outcome.
_CORRECTABLE = ("lost", "timed_out", "missed")
# The monitor may judge without a proof after this long, and with several nodes a lease later.
_MONITOR_PATIENCE_SECONDS = 8.0
# It reads who is live about once a second.
_STALE_MEMBERSHIP_SECONDS = 2.0
_ROUNDING_SECONDS = 0.01


class Auditor:
    def __init__(
        self, stage: Stage, lease_seconds: float, definition_of: Callable[[Run], Definition]
    ) -> None:
        self._stage = stage
        self._lease_seconds = lease_seconds
        self.jobs: list[Job] = []
        self.verdicts = Verdicts(stage, self.jobs, definition_of)
        # When each alarm was raised, by the steady clock, that the monitor cannot have raised for giving up.
        self.hasty_alarms: dict[tuple[object, ...], float] = {}
        self._runs: dict[str, Run] = {}
        self._holders: dict[str, set[str]] = {}
        # Runs that a reset removed. Their workers may still be about when they are made again.
        self.forgotten: set[str] = set()
        self._started: set[str] = set()
        self._confirmed: set[tuple[str, int]] = set()
        self._detected: dict[tuple[object, ...], float] = {}
        # The latest that the clock had ever read when each revision began, by schedule and revision.
        self.latest_readings: dict[tuple[str, int], float] = {}
        # What the metrics should show: each outcome as it was first recorded, unless a crash came between.
        self.countable: Counter[tuple[str, ...]] = Counter()

    def on_commit(self, writes: Sequence[ShardWrite], *, is_counted: bool) -> None:
        counts: Counter[tuple[str, ...]] = Counter()
        for write in writes:
            for _, key, time in write.changes.resets:
                self._forget_after(key, time)
            runs = [(row.key, unpack_run(row.record)) for row in write.changes.runs]
            skipped = [run for _, run in runs if run.reason == "overlap" and self._is_undecided(run)]
            for key, run in runs:
                self._on_run(key, run, counts)
            for run in skipped:
                if run.blocked_by not in self.forgotten:
                    self.verdicts.check_skip(run, self._runs[run.blocked_by])
            for row in write.changes.violations:
                self._on_violation(row, counts)
            for row in write.changes.revisions:
                self.latest_readings[row.key, row.revision] = self._stage.latest_reading
        for holders in self._holders.values():
            if len(holders) > 1:
                raise BrokenPromise("no slot has two holders", str(sorted(holders)))
        if is_counted:
            self.countable.update(counts)
        elif counts:
            self._stage.note("a crash loses metrics", dict(counts))

    def on_start(self, run_id: str) -> None:
        if run_id in self.forgotten:
            return
        if run_id not in self._runs or self._runs[run_id].attempt < 1:
            raise BrokenPromise("a start is committed before it is sent", run_id)
        self._started.add(run_id)

    def on_working(self, tries: list[tuple[str, int]]) -> None:
        """Workers may overlap in one slot only where the ledger has given up on all tries but one."""
        runs = {run_id for run_id, number in tries if self._is_current(run_id, number)} - self.forgotten
        slots = Counter(run_id.partition("@")[0] for run_id in runs)
        if any(count > 1 for count in slots.values()):
            raise BrokenPromise("no slot has two holders", f"workers run {sorted(runs)}")

    def _forget_after(self, key: str, time: int) -> None:
        """Follows a reset, after which the times that a leap ran through are due again."""
        self._stage.note("cursor reset", key)
        for run_id, run in list(self._runs.items()):
            if run_id.startswith(f"{key}@") and not run.manual and run.nominal_time > time:
                del self._runs[run_id]
                self._holders[key].discard(run_id)
                self.forgotten.add(run_id)
        self._detected = {
            each: at for each, at in self._detected.items() if each[1] != key or each[0] <= time
        }

    def _is_undecided(self, run: Run) -> bool:
        return run.run_id not in self._runs or self._runs[run.run_id].is_open

    def _is_current(self, run_id: str, try_number: int) -> bool:
        run = self._runs.get(run_id)
        return run is not None and _holds_slot(run) and run.current_try.number == try_number

    def _on_run(self, key: str, run: Run, counts: Counter) -> None:
        before, self._runs[run.run_id] = self._runs.get(run.run_id), run
        if before is None or (before.state, before.current_try.number) != (run.state, run.current_try.number):
            reason = (f": {run.reason}" if run.reason else "") + (", as a range" if run.count > 1 else "")
            self._stage.note(f"ledger {run.state}{reason}", run.run_id, run.current_try.number)
        holders = self._holders.setdefault(key, set())
        (holders.add if _holds_slot(run) else holders.discard)(run.run_id)
        self._count_confirms(run, counts)
        if before is not None and run.run_id not in self.forgotten:
            self.verdicts.check_try(before, run)
        if run.state == "dispatching" and not run.manual and (before is None or before.attempt < 1):
            self._check_not_early(run)

        if before is not None and before.buffered_time != run.buffered_time:
            raise BrokenPromise("each due time has one outcome", f"{run.run_id} was made twice")
        if before is None or before.is_open:
            if not run.is_open:
                counts["runs", run.state, run.reason or ""] += run.count
        elif run.state != before.state:
            if run.is_open or not self._may_correct(before, run) or run.current_try.completion_time is None:
                detail = f"{run.run_id} was {before.state} and became {run.state}"
                raise BrokenPromise("each due time has one outcome", detail)
            self._stage.note("outcome corrected", run.run_id, before.state)

    def _check_not_early(self, run: Run) -> None:
        """A node cannot know of a jump back that came after it last checked its clock."""
        stage = self._stage
        early_seconds = run.actual_time - stage.steady_time - max(stage.clock_offset, stage.checked_offset)
        if early_seconds > _ROUNDING_SECONDS:
            raise BrokenPromise("no start leaves early", f"{run.run_id}, by {early_seconds:g} s")

    def _may_correct(self, before: Run, run: Run) -> bool:
        # A watched job, for which no start is sent, may be run again. Its first outcome stays as a try.
        kept = [(past.try_number, past.state) for past in run.earlier_tries[-1:]]
        is_rerun = run.run_id not in self._started and kept == [(before.current_try.number, before.state)]
        was_sent_and_deleted = before.reason == "deleted" and before.attempt >= 1
        return before.state in _CORRECTABLE or was_sent_and_deleted or (is_rerun and run.state == "succeeded")

    def _count_confirms(self, run: Run, counts: Counter) -> None:
        tries = [(past.try_number, past.sent_time) for past in run.earlier_tries]
        for number, sent_time in (*tries, (run.current_try.number, run.current_try.sent_time)):
            if sent_time is not None and (run.run_id, number) not in self._confirmed:
                self._confirmed.add((run.run_id, number))
                counts["confirms",] += 1
                counts["timed confirms",] += number == 1 and not run.manual

    def _on_violation(self, row: ViolationRow, counts: Counter) -> None:
        identity, violation = astuple(row)[:4], unpack_violation(row.record)
        if identity not in self._detected:
            self._detected[identity] = violation.detected_time
            is_alone = self._stage.had_one_node_within(_STALE_MEMBERSHIP_SECONDS)
            patience = _MONITOR_PATIENCE_SECONDS + (0 if is_alone else self._lease_seconds)
            if violation.detected_time < violation.limit + patience - _ROUNDING_SECONDS:
                self.hasty_alarms[identity] = self._stage.steady_time
            counts["sla_violations", violation.violation_type] += violation.count
            self._stage.note(
                f"violation {violation.violation_type}{' of a step' if violation.step else ''}", identity
            )
        elif self._detected[identity] != violation.detected_time:
            raise BrokenPromise("each breached deadline has one violation", f"{identity} was raised twice")
        elif violation.retracted_time is not None:
            self._stage.note("violation retracted", identity)


def _holds_slot(run: Run) -> bool:
    return run.is_open and run.attempt >= 1 and run.policy != "allow_all"
