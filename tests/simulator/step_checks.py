"""Checks the steps of each run against its graph as it was sent, and against what the workers did."""

from dueline.rules.runs.model import Run
from tests.simulator.ledger import Change, Ledger
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.workers import Job

_ORDER = "no step starts before its predecessors"
_OUTCOME = "each step has the right outcome"
_STATE_OF_STOP = {"cancel": "cancelled", "terminate": "terminated"}
_FAILURES = ("failed", "timed_out", "lost", "missed")


class StepChecks:
    def __init__(self, stage: Stage, ledger: Ledger, jobs: list[Job]) -> None:
        self._stage = stage
        self._ledger = ledger
        self._jobs = jobs
        # Steps that have failed, whatever a late completion has made of them since.
        self._failed: set[str] = set()
        # Steps that were skipped behind one whose failure had by then been corrected to a stop.
        self._behind_a_stop: set[str] = set()

    def on_commit(self, changes: list[Change]) -> None:
        ledger, parents = self._ledger, {}
        for change in changes:
            run = change.run
            if run.step:
                parents[run.parent_id] = None
                if run.state in _FAILURES:
                    self._failed.add(run.run_id)
                elif change.before is None:
                    self._failed.discard(run.run_id)
                if change.closes and run.reason == "upstream_failed" and run.cause is None:
                    root = ledger.runs.get(run.blocked_by)
                    if root and root.state in _STATE_OF_STOP.values():
                        self._behind_a_stop.add(run.run_id)
            elif ledger.has_steps(run):
                parents[run.run_id] = None
        for change in changes:
            if change.run.step:
                self._check_step(change)
        for run_id in parents:
            self._check_run(ledger.runs[run_id])

    def on_start(self, start: dict) -> None:
        """Checks that a start names its step and its run, and carries its predecessors' results."""
        step = self._ledger.runs[start["run_id"]]
        if self._ledger.has_steps(step):
            raise BrokenPromise(_OUTCOME, f"{step.run_id} has steps, and was sent itself")
        if (start.get("step"), start.get("parent_run_id")) != (step.step, step.step and step.parent_id):
            raise BrokenPromise("a step's start says whose it is", f"{step.run_id}: {start}")
        for each in self._predecessors(step) if step.step else ():
            result = (start.get("results") or {}).get(each.step)
            is_owed = each.state == "succeeded" and self._origin(each).run_id not in self._failed
            if (is_owed or result is not None) and result not in self._results_of(each):
                raise BrokenPromise("a step gets its predecessors' results", f"{step.run_id}: {each.step}")
            self._stage.reached["step: gets a result"] += result is not None

    def _check_step(self, change: Change) -> None:
        step, ledger = change.run, self._ledger
        if change.before is None and any(
            each.step == step.step and each.parent_id == step.parent_id and each is not step
            for each in ledger.runs.values()
        ):
            raise BrokenPromise("no step is doubled", step.run_id)
        if change.before is None and step.graph.reuses:
            self._check_reuse(step)
        elif change.begins:
            if not self._may_run(step):
                raise BrokenPromise(_ORDER, f"{step.run_id}: {self._states_before(step)}")
            when, count = self._when(step), len(self._predecessors(step))
            self._stage.note(f"step: starts when {when}" if count else "step: starts first", step.run_id)
            self._stage.reached.update(["step: joins several"] * (count > 1))
        elif change.closes and step.reason in ("upstream_failed", "not_needed") and not step.graph.reuses:
            self._check_skip(step)

    def _check_reuse(self, step: Run) -> None:
        is_done = self._results_of(step) if step.state == "succeeded" else step.reason == "not_needed"
        if not (is_done and all(each.graph.reuses for each in self._predecessors(step))):
            raise BrokenPromise("a rerun repeats each step that it must", f"{step.run_id} is {step.state}")
        self._stage.note("step: is reused", step.run_id)

    def _must_wait(self, step: Run) -> bool:
        """Says whether any ancestor is open. One that was cancelled early closes before its own do."""
        return any(each.is_open or self._must_wait(each) for each in self._predecessors(step))

    def _may_run(self, step: Run) -> bool:
        before, when = self._predecessors(step), self._when(step)
        if self._must_wait(step):
            return False
        if when == "succeeded":
            return all(each.state == "succeeded" and self._results_of(each) for each in before)
        return when == "finished" or any(self._is_failure(each) for each in before)

    def _check_skip(self, step: Run) -> None:
        before, when = self._predecessors(step), self._when(step)
        if when == "failed":
            is_right = step.reason == "not_needed" and not any(self._has_failed_for_good(e) for e in before)
        elif step.reason == "not_needed":
            is_right = when == "succeeded" and any(each.reason == "not_needed" for each in before)
        else:
            root = self._ledger.runs.get(step.blocked_by)
            is_right = (
                when == "succeeded"
                and root is not None
                and (root.state != "succeeded" or root.run_id in self._failed)
                and any(step.blocked_by in (each.run_id, each.blocked_by) for each in before)
            )
        if not is_right or self._must_wait(step):
            detail = f"{step.run_id}, when {when}, is {step.reason} after {self._states_before(step)}"
            raise BrokenPromise(_OUTCOME, detail)

    def _check_run(self, run: Run) -> None:
        steps = self._ledger.steps[run.run_id]
        if steps.keys() != self._ledger.definition_of(run)["steps"].keys():
            raise BrokenPromise("no step is without an outcome", f"{run.run_id} has only {sorted(steps)}")
        open_steps = [step for step in steps.values() if step.is_open]
        if open_steps and not run.is_open:
            raise BrokenPromise("no step is without an outcome", f"{open_steps[0].run_id} outlasts its run")
        if run.is_open and not open_steps:
            raise BrokenPromise("no step is stranded", f"{run.run_id} is open, and all its steps have closed")
        for step in open_steps:
            is_held = step.waiting_for or step.current_try.resend_time
            if step.attempt < 1 and not is_held and not self._must_wait(step):
                raise BrokenPromise("no step is stranded", f"{step.run_id}: {self._states_before(step)}")
        if not run.is_open and not self._is_outcome_right(run, list(steps.values())):
            states = {name: step.reason or step.state for name, step in steps.items()}
            raise BrokenPromise(
                "a run's outcome is that of its steps", f"{run.run_id} is {run.state}: {states}"
            )

    def _is_outcome_right(self, run: Run, steps: list[Run]) -> bool:
        if run.state == "lost" and "recovered" in (run.current_try.error or ""):
            return True
        if any(step.state in _FAILURES or self._was_skipped_for_failure(step) for step in steps):
            return run.state == "failed"
        others = [step for step in steps if step.state != "succeeded" and step.reason != "not_needed"]
        if not others:
            return run.state == "succeeded"
        if run.state == _STATE_OF_STOP.get(run.stop):
            return True  # it was told to stop and did not do all its work, whatever withheld the rest
        return run.state != "succeeded" and any(
            (run.state, run.reason) == (s.state, s.reason) for s in others
        )

    def _is_failure(self, step: Run) -> bool:
        return step.run_id in self._failed or self._was_skipped_for_failure(step)

    def _has_failed_for_good(self, step: Run) -> bool:
        root = self._ledger.runs[step.blocked_by] if step.reason == "upstream_failed" else step
        return root.state in _FAILURES

    def _was_skipped_for_failure(self, step: Run) -> bool:
        is_behind_a_failure = step.blocked_by in self._failed and step.run_id not in self._behind_a_stop
        return step.reason == "upstream_failed" and is_behind_a_failure

    def _results_of(self, step: Run) -> list[str]:
        """Returns the results with which workers said that a step had succeeded."""
        run_id = self._origin(step).run_id
        return [job.result for job in self._jobs if job.run_id == run_id and job.result]

    def _origin(self, step: Run) -> Run:
        return self._ledger.runs.get(step.graph.reuses, step)

    def _when(self, step: Run) -> str:
        return self._ledger.definition_of(step)["steps"][step.step].get("when", "succeeded")

    def _predecessors(self, step: Run) -> list[Run]:
        steps = self._ledger.steps[step.parent_id]
        return [steps[name] for name in self._ledger.definition_of(step)["steps"][step.step].get("after", ())]

    def _states_before(self, step: Run) -> dict[str, str]:
        return {each.step: each.reason or each.state for each in self._predecessors(step)}
