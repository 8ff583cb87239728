"""Sums up what became of one schedule's due times in a simulation."""

import statistics
from collections import Counter

from msgspec import Struct

from ...messages.violations import ViolationType
from ..runs.model import Run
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
    deadlines: dict[ViolationType, DeadlineCounts]


def outcomes_of(schedule: SimulatedSchedule, scenario: Scenario) -> Outcomes:
    """Sums up what has happened, in the words of the ledger."""
    runs, monitor = schedule.runs.values(), schedule.monitor
    due = scenario.count_due(schedule.definition.times)
    is_active = schedule.state.record.status == "active"
    counts: dict[str, Counter[str]] = {group: Counter() for group in ("ran", "skipped", "missed", "open")}
    for run in runs:
        group = "open" if run.is_open else run.state if run.reason else "ran"
        counts[group][run.reason or run.state] += run.count
    without_row = due - sum(run.count for run in runs)
    waits = [wait for run in runs if (wait := _wait_seconds(run)) is not None]
    return Outcomes(
        due=due,
        ran=dict(counts["ran"]),
        skipped=dict(counts["skipped"]),
        missed=dict(counts["missed"]),
        inactive=0 if is_active else without_row,
        unfinished=counts["open"].total() + (without_row if is_active else 0),
        dropped_by_late_callback=sum(run.count for run in runs if run.cause == "late_callback"),
        retries=sum(run.current_try.number - 1 for run in runs),
        most_at_once=schedule.workers.most_at_once,
        median_wait_seconds=round(statistics.median(waits), 3) if waits else None,
        longest_wait_seconds=round(max(waits), 3) if waits else None,
        deadlines={
            kind: DeadlineCounts(
                met=outcomes["met"],
                breached={cause: count for cause, count in outcomes.items() if count and cause != "met"},
                retracted=monitor.retractions[kind],
            )
            for kind, outcomes in sorted(monitor.outcomes.items(), reverse=True)
        },
    )


def _wait_seconds(run: Run) -> float | None:
    sent_time = run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
    return None if sent_time is None else sent_time - run.actual_time
