"""Checks reruns, their cascades and skips against the commands that people sent."""

from collections import Counter
from collections.abc import Mapping

from dueline.rules.runs.model import Run
from tests.simulator.ledger import Change, Ledger, follows, has_passed_gate, is_rerun, key_of
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.upstream_checks import Need, Periods, short

_ONCE = "a rerun runs each time once"
_CASCADE = "a cascade reaches each dependant, in order"
_SKIP = "a skipped time does not run"


class RepairChecks:
    def __init__(self, stage: Stage, ledger: Ledger, plans: Mapping[str, Plan], periods: Periods) -> None:
        self._stage = stage
        self._ledger = ledger
        self._plans = plans
        self._periods = periods
        self._reruns: Counter[Need] = Counter()
        # By a rerun's id, the due times that its cascade surely has yet to reach.
        self._unreached: dict[str, set[Need]] = {}

    def on_commit(self, changes: list[Change]) -> None:
        changed = {change.run.run_id for change in changes}
        reruns = [run for before, run in changes if before is None and is_rerun(run) and not run.step]
        for run in reruns:
            self._count(run)
            for rerun_id in follows(run):
                self._check_order(run, rerun_id)
        for run in reruns:
            for unreached in self._unreached.values():
                unreached.discard((key_of(run), run.nominal_time))
            asked = [each for each in self._plans[key_of(run)].reruns if each.time == run.nominal_time]
            if not follows(run) and all(each.fields["downstream"] for each in asked):
                self._unreached[run.run_id] = self._dependants_of(run, changed)
        for change in changes:
            self._check_skip(change)
            run = change.run
            unreached = self._unreached.pop(run.run_id, ()) if has_passed_gate(run) else ()
            if left := list(filter(self._is_sure, unreached)):
                raise BrokenPromise(_CASCADE, f"{run.run_id} began without {short(left)}")

    def check_answers(self) -> None:
        """Checks, at the end, that the ledger holds what each accepted command was told."""
        for plan in self._plans.values():
            for rerun in (each for each in plan.reruns if each.run_ids):
                if rerun.run_ids[0] not in self._ledger.runs:
                    raise BrokenPromise(_ONCE, f"{rerun.run_ids[0]} was promised, and never made")
            for skip in (each for each in plan.skips if each.run_ids):
                if not any(run.skip_time for run in self._ledger.runs_of(plan.key, skip.time)):
                    raise BrokenPromise(_SKIP, f"{skip.run_ids[0]} has no record of its skip")

    def _count(self, run: Run) -> None:
        """Each command makes at most one run of a time, by however many paths it reaches that time."""
        plan, time = self._plans[key_of(run)], run.nominal_time
        self._reruns[plan.key, time] += 1
        commands = sum(each.time == time for each in plan.reruns)
        commands += sum(each.fields["downstream"] for above in _ancestors(plan) for each in above.reruns)
        if self._reruns[plan.key, time] > commands:
            raise BrokenPromise(_ONCE, f"{run.run_id} is one too many")
        is_join = len({key for key, _ in self._periods.needs_of(run)}) > 1
        whose = "of a join" if is_join else "of a dependant"
        self._stage.note(f"rerun: {whose if follows(run) else 'as asked'}", run.run_id)

    def _check_order(self, run: Run, rerun_id: str) -> None:
        """A dependant's rerun could begin at once if an upstream that is to run again had no rerun yet."""
        needs = self._periods.needs_of(run) if self._is_stable(key_of(run)) else ()
        if early := [
            each for each in needs if each in self._unreached.get(rerun_id, ()) and self._is_sure(each)
        ]:
            raise BrokenPromise(_CASCADE, f"{run.run_id} was made before {short(early)}")

    def _dependants_of(self, rerun: Run, changed: set[str]) -> set[Need]:
        """Returns the due times that had used or missed a rerun's time, directly or through one another."""
        root = key_of(rerun), rerun.nominal_time
        reached = {root} if self._is_stable(root[0]) else set()
        # Each plan comes after its upstreams.
        for key in filter(self._is_stable, self._plans):
            for run in [run for run in self._ledger.runs.values() if key_of(run) == key]:
                has_used = run.attempt >= 1 or run.reason == "upstream_timeout"
                is_known = run.run_id not in changed and run.nominal_time <= self._stage.turn_time
                is_sure = is_known and not run.step and self._is_sure(due := (key, run.nominal_time))
                if has_used and is_sure and not run.manual and reached & {*self._periods.needs_of(run)}:
                    reached.add(due)
        return reached - {root}

    def _is_stable(self, key: str) -> bool:
        """Says whether a schedule has had one definition, so that its due times match beyond doubt."""
        return {each.definition_revision for each in self._ledger.revisions[key]} == {1} and not self._plans[
            key
        ].was_deleted

    def _is_sure(self, due: Need) -> bool:
        """Says whether a due time's runs have all begun or closed, and no person has had a say in them."""
        runs = self._ledger.runs_of(*due)
        is_untouched = bool(runs) and not any(run.skip_time or run.manual for run in runs)
        return is_untouched and self._is_stable(due[0]) and not self._ledger.forgotten

    def _check_skip(self, change: Change) -> None:
        run = change.run
        skips = [each for each in self._plans[key_of(run)].skips if each.time == run.nominal_time]
        if change.sends_a_try and not run.manual and any(each.run_ids for each in skips):
            raise BrokenPromise(_SKIP, run.run_id)
        if (run.skip_time or run.reason == "by_request") and not skips:
            raise BrokenPromise("only what was asked for is skipped", run.run_id)


def _ancestors(plan: Plan) -> list[Plan]:
    found = {each.key: each for upstream in plan.upstreams for each in (upstream, *_ancestors(upstream))}
    return list(found.values())
