"""Works out the latest starts that order a pool's waiters, from the assumed durations in place of history."""

import math
from collections.abc import Iterable

from ...messages.definition import Definition
from ..sla.deadlines import checks_of
from ..sla.latest_starts import Job, latest_starts
from .scenario import Scenario

# The node of a run's own end, which comes after all its jobs.
_END = None


def assumed_latest_starts(
    definition: Definition, scenario: Scenario, jobs: Iterable[Job]
) -> dict[Job, float]:
    """Returns the latest start of each of one schedule's jobs that its own deadlines depend on."""
    by_time: dict[int, dict[str | None, float]] = {}
    found = {}
    for job in jobs if definition.sla else ():
        if job.nominal_time not in by_time:
            by_time[job.nominal_time] = _of_one_time(definition, scenario, job.key, job.nominal_time)
        found[job] = by_time[job.nominal_time].get(job.step, math.inf)
    return found


def _of_one_time(definition: Definition, scenario: Scenario, key: str, time: int) -> dict[str | None, float]:
    before = {name: list(step.after) for name, step in definition.steps.items()} or {"": []}
    seconds: dict[str | None, float] = {}
    for name in before:
        assumed = scenario.jobs.get((key, name or None))
        seconds[name] = (assumed.duration if assumed else scenario.duration).at(0.5)
    limits: dict[str | None, float] = {}
    for check in checks_of(definition):
        limit = check.time_for(time).limit
        nodes: list[str | None]
        if check.violation_type == "START_TIME_BREACH":
            nodes = [check.step] if check.step else [name for name in before if not before[name]]
        else:
            nodes, limit = [check.step or _END], limit - seconds.get(check.step or _END, 0.0)
        for node in nodes:
            limits[node] = min(limit, limits.get(node, limit))
    after: dict[str | None, list[str]] = {_END: list(before)}
    after.update(before.items())
    return latest_starts(limits, after, seconds)
