"""What should have become of one schedule's due times and commands, from what its owner sent.

Under faults only the store knows at which second a command took effect, so the revisions' bounds are read
from it, and checked against the clock. Due times are worked out here.
"""

import math

from dueline.rules.runs.model import Revision, Run
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise
from tests.support.world_clock import ORIGIN

_PAUSED = ("paused", "paused_on_failure")
# A watched job's event may move the cursor this far ahead of the clock.
_WATCH_LEAD_SECONDS = 3
_SURELY_LATE_SECONDS = 5


class Oracle:
    def __init__(self, plan: Plan, revisions: list[tuple[Revision, dict, float]], runs: list[Run]) -> None:
        """Each revision comes with the definition as it was sent, and the clock's latest reading by then."""
        self._plan = plan
        self._revisions = revisions
        self._ends = [revision.after for revision, *_ in revisions[1:]] + [math.inf]
        self._runs = runs

    def check_due_times(self) -> None:
        plan, due, paused_since, caught_up = self._plan, [], None, set()
        for (revision, definition, latest), until in zip(self._revisions, self._ends, strict=True):
            # A pause with an end is over as of that second, however late that is noticed.
            ends_itself = revision.ends_timed_pause and revision.time in plan.pause_ends.values()
            if (
                not math.floor(revision.time) - ends_itself
                <= revision.after
                <= latest + _WATCH_LEAD_SECONDS * (plan.protocol == "watch")
            ):
                raise BrokenPromise("a command takes effect when it is applied", f"{plan.name}: {revision}")
            if revision.status == "active":
                after = (
                    paused_since if plan.catches_up and paused_since and not ends_itself else revision.after
                )
                due += [(time, definition) for time in plan.times(definition, after, until)]
                # Jitter may hold the last one back until it is on time.
                late_until = after if ends_itself else revision.time - definition.get("jitter", 0)
                caught_up.update(plan.times(definition, after, late_until))
            paused_since = (paused_since or revision.after) if revision.status in _PAUSED else None

        recorded = []
        for run in self._runs:
            if not run.manual:
                last = run.last_nominal_time or run.nominal_time
                covered = [time for time, _ in due if run.nominal_time <= time <= last]
                # A time that is skipped ahead has its row, even if a pause or an edit then takes it away.
                is_asked_for = run.reason == "by_request" and any(
                    s.time == run.nominal_time for s in plan.skips
                )
                if len(covered) != run.count and not is_asked_for:
                    raise BrokenPromise("each due time has one outcome", f"{run.run_id} stands for {covered}")
                recorded += covered
        if sorted(recorded) != (times := sorted({time for time, _ in due})):
            detail = f"{plan.name}: due {_short(times)}, recorded {_short(sorted(recorded))}"
            raise BrokenPromise("each due time has one outcome", detail)
        self._check_catching_up(dict(due), caught_up)

    def _check_catching_up(self, due: dict[int, dict], caught_up: set[int]) -> None:
        for run in self._runs:
            if not run.manual and run.reason in ("overlap", "replaced"):
                is_late = run.buffered_time - run.actual_time > _SURELY_LATE_SECONDS
                # A time that a full buffer held back is late through the catch-up, and may meet `overlap`.
                is_each = due[run.nominal_time].get("catchup") == "each" and not self._plan.has_tiny_buffer
                if run.nominal_time in caught_up or (is_late and is_each):
                    raise BrokenPromise("a catch-up skips no late time", f"{run.run_id}: {run.reason}")

    def check_manual_runs(self) -> None:
        plan = self._plan
        triggered = sorted(run.run_id for run in self._runs if run.suffix.startswith("t"))
        # A refusal is not remembered, so a copy of a refused command may find its schedule put again.
        is_exact = len(plan.triggered) == plan.triggers_sent
        if (
            len(triggered) > plan.triggers_sent
            or not set(plan.triggered) <= set(triggered)
            or (is_exact and triggered != sorted(plan.triggered))
        ):
            raise BrokenPromise("each trigger is one run", f"{triggered}, but answered {plan.triggered}")
        for suffix, (first, last, left_out) in plan.backfills.items():
            made = sorted(run.nominal_time for run in self._runs if run.suffix == suffix)
            wanted = [plan.times(each, ORIGIN + first - 1, ORIGIN + last) for each in plan.definitions]
            # What the reply says was left out, and no more, is missing from the end.
            wanted = [times[: len(times) - left_out] for times in wanted]
            if not any(made == (times[: len(made)] if plan.was_deleted else times) for times in wanted):
                raise BrokenPromise("a backfill covers its range", f"{plan.name} {suffix}: {_short(made)}")
            if made and plan.backfills_answered[suffix] < made[-1]:
                raise BrokenPromise("a backfill runs no future time", f"{plan.name} {suffix}: {_short(made)}")


def _short(times: list[int]) -> list[int]:
    return [int(time - ORIGIN) for time in times]
