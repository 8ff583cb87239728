"""Sums up what became of one schedule's due times in a simulation."""

import statistics
from collections import Counter

from msgspec import Struct

from ...messages.violations import ViolationType
from ..runs.model import Run
from .monitor import SimulatedMonitor
from .scenario import Scenario
from .schedule import SimulatedSchedule


class DeadlineCounts(Struct, frozen=True):
    met: int
    breached: dict[str, int]  # by cause
    retracted: int  # alarms that a late event proved wrong. They count as met.


class Outcomes(Struct, frozen=True, kw_only=True):
    """The totals of one simulation. `ran`, `skipped`, `missed`, `inactive` and `unfinished` make `due`."""

    due: int
    ran: dict[str, int]  # by state
    skipped: dict[str, int]  # by reason
    missed: dict[str, int]
    inactive: int  # the schedule had paused on a failure, or used up its actions
    unfinished: int
    dropped_by_late_callback: int
    retries: int
    most_at_once: int
    # From a run's actual time to the start of its first try.
    median_wait_seconds: float | None
    longest_wait_seconds: float | None
    # From the actual time of a run that succeeded to its end. Only for a schedule with steps or upstreams.
    median_end_seconds: float | None = None
    longest_end_seconds: float | None = None
    deadlines: dict[ViolationType, DeadlineCounts]
    # By step, how often it ended in each state or was dropped for each reason.
    steps: dict[str, dict[str, int]] = {}
    step_deadlines: dict[str, dict[ViolationType, DeadlineCounts]] = {}


def outcomes_of(schedule: SimulatedSchedule, scenario: Scenario) -> Outcomes:
    """Sums up what has happened, in the words of the ledger."""
    definition, rows = schedule.definition, schedule.runs.values()
    runs = [run for run in rows if not run.step]
    steps: dict[str, Counter[str]] = {name: Counter() for name in definition.graph.order}
    for row in rows:
        if row.step and not row.is_open:
            steps[row.step][row.reason or row.state] += 1
    successes = (run for run in runs if run.state == "succeeded" and (definition.steps or definition.after))
    ends = [run.close_time - run.actual_time for run in successes if run.close_time is not None]
    due = scenario.count_due(schedule.definition.times)
    is_active = schedule.state.record.status == "active"
    counts: dict[str, Counter[str]] = {group: Counter() for group in ("ran", "skipped", "missed", "open")}
    for run in runs:
        group = "open" if run.is_open else run.state if run.reason else "ran"
        counts[group][run.reason or run.state] += run.count
    without_row = due - sum(run.count for run in runs)
    waits = [wait for run in runs if (wait := _wait_seconds(run)) is not None]
    deadlines = _deadlines_by_step(schedule.monitor)
    return Outcomes(
        due=due,
        ran=dict(counts["ran"]),
        skipped=dict(counts["skipped"]),
        missed=dict(counts["missed"]),
        inactive=0 if is_active else without_row,
        unfinished=counts["open"].total() + (without_row if is_active else 0),
        dropped_by_late_callback=sum(run.count for run in runs if run.cause == "late_callback"),
        retries=sum(run.current_try.number - 1 for run in rows),
        most_at_once=schedule.workers.most_at_once,
        median_wait_seconds=round(statistics.median(waits), 3) if waits else None,
        longest_wait_seconds=round(max(waits), 3) if waits else None,
        median_end_seconds=round(statistics.median(ends), 3) if ends else None,
        longest_end_seconds=round(max(ends), 3) if ends else None,
        steps={name: dict(counts) for name, counts in steps.items()},
        deadlines=deadlines.pop("", {}),
        step_deadlines=deadlines,
    )


def _deadlines_by_step(monitor: SimulatedMonitor) -> dict[str, dict[ViolationType, DeadlineCounts]]:
    found: dict[str, dict[ViolationType, DeadlineCounts]] = {}
    for (step, kind), outcomes in sorted(monitor.outcomes.items(), reverse=True):
        found.setdefault(step, {})[kind] = DeadlineCounts(
            met=outcomes["met"],
            breached={cause: count for cause, count in outcomes.items() if count and cause != "met"},
            retracted=monitor.retractions[step, kind],
        )
    return dict(sorted(found.items()))


def _wait_seconds(run: Run) -> float | None:
    sent_time = run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
    if run.step_count:
        sent_time = run.dispatch_time
    return None if sent_time is None else sent_time - run.actual_time
