"""Gives a seed's commits and starts to the checks of each feature, and checks the waits that they share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dueline.rules.runs.model import Run
from dueline.rules.runs.run_records import run_record
from dueline.store.shard.writes import ShardWrite
from tests.simulator.ledger import Change, has_passed_gate, holds_slot, key_of, waits_for
from tests.simulator.pool_checks import PoolChecks
from tests.simulator.repair_checks import RepairChecks
from tests.simulator.stage import BrokenPromise
from tests.simulator.step_checks import StepChecks
from tests.simulator.upstream_checks import UpstreamChecks
from tests.simulator.window_checks import WindowChecks

if TYPE_CHECKING:
    from tests.simulator.simulation import Simulation

_NAMED = "a wait names what it waits for"
_LOOK_SECONDS = 1
# Without a fault for this long, a sweep has made up for any lost message. Each comes within 5 s.
_REPAIR_SECONDS = 7


class PipelineChecks:
    def __init__(self, simulation: "Simulation") -> None:
        auditor, producers = simulation.auditor, simulation.producers
        self._stage = stage = simulation.stage
        self._ledger = ledger = auditor.ledger
        self._is_whole = simulation.is_whole
        plans = {plan.key: plan for plan in producers.plans}
        self.steps = StepChecks(stage, ledger, auditor.jobs)
        self.upstreams = UpstreamChecks(stage, ledger, plans, auditor.verdicts)
        self.pools = PoolChecks(stage, ledger, producers.pools.all)
        self.windows = WindowChecks(stage, ledger, plans, producers.windows.all)
        self.repairs = RepairChecks(stage, ledger, plans, self.upstreams.periods)
        self._published: set[tuple[str, int]] = set()
        # By the steady clock, since when each start has been held by a window that is not in force.
        self._uncovered_since: dict[str, float] = {}
        self._just_closed: set[str] = set()
        self._lost_orders: set[tuple[str, int, int]] = set()
        self._lost_order_times: defaultdict[str | None, float] = defaultdict(float)  # by pool
        stage.broker.on_start = self._on_publication
        stage.after(_LOOK_SECONDS, self._look)

    def on_commit(self, writes: Sequence[ShardWrite], changes: list[Change]) -> None:
        for write in writes:
            self.windows.on_rows(write.changes)
            self.pools.on_rows(write.changes)
        if changes or any(write.changes.revisions or write.changes.pools for write in writes):
            for checks in (self.steps, self.upstreams, self.pools, self.windows, self.repairs):
                checks.on_commit(changes)
        self._just_closed = {change.run.run_id for change in changes if change.closes}
        for change in changes:
            if change.run.is_open:
                self._check_names(change)
            self._check_turn(change)

    def on_start(self, start: dict, queue: str) -> None:
        self.pools.on_start(start, queue)
        if "task_id" not in start:
            self.steps.on_start(start)
            self.upstreams.on_start(start)

    def _on_publication(self, run_id: str, try_number: int) -> None:
        if (run_id, try_number) not in self._published and run_id not in self._ledger.forgotten:
            self._published.add((run_id, try_number))
            self.windows.on_first_publication(self._ledger.runs[run_id], try_number)

    def _check_names(self, change: Change) -> None:
        """Checks what outsiders are told of a wait. The checks of each feature see to it that it ends."""
        before, run = change
        ledger, key = self._ledger, key_of(run)
        named = [(each.kind, each.name) for each in run_record(key, run).waiting_for]
        if run.state == "deferred" and not (named or run.step):
            raise BrokenPromise(_NAMED, f"{run.run_id} names nothing")
        if before is not None and before.waiting_for == run.waiting_for and before.state == run.state:
            return
        namespace = key.partition("/")[0]
        for kind, name in named:
            if kind == "upstream":
                is_true = (name if "/" in name else f"{namespace}/{name}") in dict(
                    self.upstreams.periods.links_of(key)
                )
            elif kind == "pool":
                is_true = name == ledger.job_of(run).get("pool")
            else:
                # One whose obstacle an edit has just taken away may have to wait for a new owner's proof.
                was_let_go = before is not None and before.waiting_for
                is_true = kind == "window" or was_let_go or self._may_wait_for_slot(run)
            if not is_true:
                raise BrokenPromise(_NAMED, f"{run.run_id} names the {kind} {name}")
            what = "a retry" if run.current_try.number > 1 else "a step" if run.step else "a run"
            self._stage.reached.update([f"wait: {what} waits for its {kind}"] * (kind != "slot"))

    def _may_wait_for_slot(self, run: Run) -> bool:
        others = [r for r in self._ledger.open_runs.values() if key_of(r) == key_of(run) and r is not run]
        # A slot that this commit frees stays empty for one turn if the starts that are next must be loaded.
        is_behind = any(other.nominal_time < run.nominal_time for other in others)
        return (is_behind and run.blocked_by in self._just_closed) or any(
            has_passed_gate(other) for other in others
        )

    def _check_turn(self, change: Change) -> None:
        """A start that has been held queues for the slot in nominal order, whatever `overlap` says."""
        before, run = change
        if run.step or not _was_held(run):
            return
        if change.closes and run.reason in ("overlap", "replaced"):
            raise BrokenPromise("a start that was held keeps its turn", f"{run.run_id}: {run.reason}")
        if holds_slot(run) and not (run.manual or (before and has_passed_gate(before))):
            for other in self._ledger.open_runs.values():
                # After an edit of `jitter`, the later time can be the first to have come.
                is_earlier = other.nominal_time < run.nominal_time and other.actual_time <= run.actual_time
                is_ahead = key_of(other) == key_of(run) and is_earlier
                is_in_line = other.state == "deferred" and not (
                    other.waiting_for or other.manual or other.step
                )
                if is_ahead and is_in_line and _was_held(other) and other.policy != "allow_all":
                    raise BrokenPromise("a start that was held keeps its turn", f"{other.run_id} was passed")

    def _note_lost_orders(self, now: float) -> None:
        """Follows the orders that were unanswered at a fault. A lost one fills a pool until it is resent."""
        unanswered = {
            (run.run_id, run.current_try.number, run.attempt)
            for run in self._ledger.open_runs.values()
            if run.state == "dispatching" and not (run.waiting_for or self._ledger.has_steps(run))
        }
        is_after_fault = now - self._stage.fault_time <= _LOOK_SECONDS
        self._lost_orders = unanswered if is_after_fault else unanswered & self._lost_orders
        for run_id, *_ in self._lost_orders:
            self._lost_order_times[self.pools.pool_of(self._ledger.open_runs[run_id])] = now

    def _look(self) -> None:
        """Checks that nothing has waited without a cause while the installation was whole."""
        stage, now = self._stage, self._stage.steady_time
        stage.after(_LOOK_SECONDS, self._look)
        if not self._is_whole():
            stage.fault_time = now
        self._note_lost_orders(now)
        idle_since = {
            pool: max(time, self._lost_order_times[pool]) for pool, time in self.pools.idle_since.items()
        }
        self._uncovered_since = {
            run.run_id: self._uncovered_since.get(run.run_id, now)
            for run in self._ledger.open_runs.values()
            if waits_for(run, "window") and not self.windows.is_in_force_for(run)
        }
        for promise, since in (
            ("no run is stranded behind its upstreams", self.upstreams.met_since),
            ("no slot is idle beside a waiter", idle_since),
            ("no start is stranded behind a window", self._uncovered_since),
        ):
            for name, time in since.items():
                if now - max(time, stage.fault_time) > _REPAIR_SECONDS:
                    raise BrokenPromise(promise, f"{name}, for {now - time:g} s")


def _was_held(run: Run) -> bool:
    return run.waited_for is not None and run.waited_for.kind != "pool"
