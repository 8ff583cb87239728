"""One schedule and one scenario, under several overlap policies."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from ...messages.definition import DeadlinePair, Definition, Overlap, Sla
from .outcomes import Outcomes
from .scenario import Scenario
from .simulation import Simulation

_NEVER_SECONDS = 1e10

Spread = Callable[[Callable[[Overlap], Outcomes], Sequence[Overlap]], Iterable[Outcomes]]


def compare_policies(
    key: str,
    definition: Definition,
    policies: Sequence[Overlap],
    scenario: Scenario,
    on_progress: Callable[[float], None],
    spread: Spread = map,
) -> dict[Overlap, Outcomes]:
    """`on_progress` is told how many policies are done, in fractions. `spread` runs all but the first."""
    first, *others = policies
    simulation = Simulation(key, _as_simulated(definition, first, scenario), scenario)
    for share in simulation.play():
        on_progress(share)
    results = {first: simulation.outcomes()}
    if first != "allow_all" and not simulation.had_overlap():
        # No policy was ever asked, so all would do the same.
        return dict.fromkeys(policies, results[first])
    found = spread(partial(_outcomes_under, key, definition, scenario), others)
    for policy, outcomes in zip(others, found, strict=True):
        results[policy] = outcomes
        on_progress(len(results))
    return results


def _outcomes_under(key: str, definition: Definition, scenario: Scenario, policy: Overlap) -> Outcomes:
    return compare_policies(key, definition, [policy], scenario, lambda share: None)[policy]


def _as_simulated(definition: Definition, policy: Overlap, scenario: Scenario) -> Definition:
    times, sla = definition.times, definition.sla
    first = max(scenario.start, times.start or 0)
    last = min(scenario.end - 1, scenario.end if times.end is None else times.end)
    return replace(
        definition,
        times=replace(times, start=first, end=last),
        overlap=policy,
        max_running=definition.max_running if policy == "allow_all" else None,
        paused=None,
        input=None,
        # This stands for heartbeats that always arrive, which would otherwise be most of the work.
        heartbeat_timeout_seconds=_NEVER_SECONDS,
        sla=Sla(sla.run) if sla and sla.run != DeadlinePair() else None,
    )
