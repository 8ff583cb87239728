"""Watches every commit, for the promises that must hold at each moment and not only at the end."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import astuple

from dueline.rules.runs.model import Run
from dueline.store.records import unpack_run, unpack_violation
from dueline.store.shard.rows import ViolationRow
from dueline.store.shard.writes import ShardWrite
from tests.simulator.ledger import Change, Ledger, holds_slot, key_of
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
    def __init__(self, stage: Stage, lease_seconds: float) -> None:
        self._stage = stage
        self._lease_seconds = lease_seconds
        self.jobs: list[Job] = []
        self.ledger = Ledger()
        self.verdicts = Verdicts(stage, self.jobs, self.ledger)
        # Set in a seed with pipelines.
        self.pipeline_checks = None
        # When each alarm was raised, by the steady clock, that the monitor cannot have raised for giving up.
        self.hasty_alarms: dict[tuple[object, ...], float] = {}
        self._runs, self.forgotten = self.ledger.runs, self.ledger.forgotten
        self._started: set[str] = set()
        self._confirmed: set[tuple[str, int]] = set()
        self._detected: dict[tuple[object, ...], float] = {}
        # The latest that the clock had ever read when each revision began, by schedule and revision.
        self.latest_readings: dict[tuple[str, int], float] = {}
        # The same for when each run was first skipped on request.
        self.skip_readings: dict[str, float] = {}
        self._deleted_now: set[str] = set()  # the schedules that the latest commit deletes
        # What the metrics should show: each outcome as it was first recorded, unless a crash came between.
        self.countable: Counter[tuple[str, ...]] = Counter()

    def on_commit(self, writes: Sequence[ShardWrite], *, is_counted: bool) -> None:
        counts: Counter[tuple[str, ...]] = Counter()
        changes: list[Change] = []
        self._deleted_now.clear()
        for write in writes:
            for _, key, time in write.changes.resets:
                self._forget_after(key, time)
            for row in write.changes.revisions:
                self.latest_readings[row.key, row.revision] = self._stage.latest_reading
                self.ledger.add_revision(row)
                if self.ledger.revisions[row.key][-1].status == "deleted":
                    self._deleted_now.add(row.key)
            changes += [
                self.ledger.add(unpack_run(row.record))
                for row in (*write.changes.runs, *write.changes.step_runs)
            ]
            for row in write.changes.violations:
                self._on_violation(row, counts)
        # A `skip` splits a closed range around its time. The parts have been counted as the whole.
        for before, run in changes:
            if before is not None and not before.is_open and run.count < before.count:
                counts["runs", before.state, before.reason or ""] -= before.count - run.count
        for change in changes:
            self._on_run(change, counts)
        if changes:
            self._check_slots(
                [run for run in self.ledger.open_runs.values() if holds_slot(run)], "the ledger has"
            )
        if self.pipeline_checks:
            self.pipeline_checks.on_commit(writes, changes)
        if is_counted:
            self.countable.update(counts)
        elif counts:
            self._stage.note("a crash loses metrics", dict(counts))

    def on_start(self, start: dict, queue: str) -> None:
        run_id = start["run_id"]
        if run_id in self.forgotten:
            return
        if run_id not in self._runs or self._runs[run_id].attempt < 1:
            raise BrokenPromise("a start is committed before it is sent", run_id)
        self._started.add(run_id)
        if self.pipeline_checks:
            self.pipeline_checks.on_start(start, queue)

    def on_working(self, tries: list[tuple[str, int]]) -> None:
        """Workers may overlap in one slot only where the ledger has given up on all tries but one."""
        holders = {}
        for run_id, number in tries:
            run = self.ledger.open_runs.get(run_id)
            if run and run.current_try.number == number and run_id not in self.forgotten:
                holder = self._runs[run.parent_id] if run.step else run
                holders[holder.run_id] = holder
        self._check_slots([run for run in holders.values() if run.policy != "allow_all"], "workers run")

    def _check_slots(self, holders: list[Run], where: str) -> None:
        if len({key_of(run) for run in holders}) < len(holders):
            raise BrokenPromise("no slot has two holders", f"{where} {sorted(run.run_id for run in holders)}")

    def _forget_after(self, key: str, time: int) -> None:
        self._stage.note("cursor reset", key)
        self.ledger.forget_after(key, time)
        self._detected = {
            each: at for each, at in self._detected.items() if each[1] != key or each[0] <= time
        }

    def _on_run(self, change: Change, counts: Counter) -> None:
        before, run = change
        if before is None or _standing(before) != _standing(run):
            reason = (f": {run.reason}" if run.reason else "") + (", as a range" if run.count > 1 else "")
            what = f"{'step' if run.step else 'ledger'} {run.state}{reason}"
            waits = [f"for {each.kind} {each.name}" for each in run.waiting_for]
            self._stage.note(what, run.run_id, run.step or "", run.current_try.number, *waits)
        if change.closes and run.reason == "overlap" and run.blocked_by not in self.forgotten:
            self.verdicts.check_skip(run, self._runs[run.blocked_by])
        if run.skip_time is not None:
            self.skip_readings.setdefault(run.run_id, self._stage.latest_reading)
        self._count_confirms(run, counts)
        if before is not None and run.run_id not in self.forgotten and not self.ledger.has_steps(run):
            self.verdicts.check_try(before, run)
        if run.state == "dispatching" and not (run.manual or run.step) and change.begins:
            self._check_not_early(run)

        promise = "no step is doubled" if run.step else "each due time has one outcome"
        if before is not None and before.buffered_time != run.buffered_time:
            raise BrokenPromise(promise, f"{run.run_id} was made twice")
        if before is None or before.is_open:
            if not (run.is_open or run.step):
                counts["runs", *self._first_outcome(run)] += run.count
                if before and before.state == "retrying" and run.state == "succeeded":
                    self._count_either(before, counts)
        elif run.state != before.state and (run.is_open or not self.ledger.has_steps(run)):
            # The outcome of a run with steps follows theirs, which is checked with them.
            if run.is_open or not self._may_correct(before, run) or run.current_try.completion_time is None:
                detail = f"{run.run_id} was {before.state} and became {run.state}"
                raise BrokenPromise(promise, detail)
            self._stage.note("outcome corrected", run.run_id, before.state)

    def _count_either(self, retrying: Run, counts: Counter) -> None:
        """A delete ends a retry as its last try ended. A late success in that commit may come after it."""
        if key_of(retrying) in self._deleted_now:
            counts[f"successes that may count as {retrying.earlier_tries[-1].state}",] += 1

    def _first_outcome(self, run: Run) -> tuple[str, str]:
        """One commit may hold both a watched job's failure or skip and the success that overturns it."""
        has_failed = run.earlier_tries and run.earlier_tries[0].state == "failed"
        if has_failed and self.ledger.definition_of(run)["protocol"] == "watch":
            return "failed", ""
        if run.state == "succeeded" and run.skip_time:
            return "skipped", "by_request"
        return run.state, run.reason or ""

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
        # It may also have succeeded before it was skipped.
        ran_first = (
            before.reason == "by_request"
            and run.run_id not in self._started
            and run.close_time < before.skip_time
        )
        is_late_success = run.state == "succeeded" and (is_rerun or ran_first)
        return before.state in _CORRECTABLE or was_sent_and_deleted or is_late_success

    def _count_confirms(self, run: Run, counts: Counter) -> None:
        if run.step:
            return  # its run is one action
        for number, sent_time in _sent_times(run):
            if sent_time is not None and (run.run_id, number) not in self._confirmed:
                self._confirmed.add((run.run_id, number))
                counts["confirms",] += 1
                numbers = self._tries_sent_at(run, sent_time) if self.ledger.has_steps(run) else {number}
                if 1 in numbers and not run.manual:
                    counts["timed confirms" if numbers == {1} else "confirms that may be timed",] += 1

    def _tries_sent_at(self, run: Run, time: float) -> set[int]:
        """Returns the numbers of the tries of a run's steps that were confirmed at one instant."""
        return {
            number
            for step in self.ledger.steps[run.run_id].values()
            for number, sent_time in _sent_times(step)
            if sent_time == time
        }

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


def _sent_times(run: Run) -> list[tuple[int, float | None]]:
    tries = [(past.try_number, past.sent_time) for past in run.earlier_tries]
    return [*tries, (run.current_try.number, run.current_try.sent_time)]


def _standing(run: Run) -> tuple[object, ...]:
    return run.state, run.current_try.number, run.waiting_for
