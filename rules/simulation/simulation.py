"""Takes a schedule through a scenario under each overlap policy, jumping from one event to the next."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ...messages.definition import DeadlinePair, Definition, Overlap, Sla
from ..upstreams.periods import upstream_key
from .outcomes import Outcomes, outcomes_of
from .pools import SimulatedPools
from .scenario import Scenario
from .schedule import SimulatedSchedule
from .upstreams import SimulatedUpstreams

# Runs that are open when the span ends are followed for as long again, and for at least this long.
_MIN_FOLLOW_SECONDS = 7 * 86_400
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
    """Returns the outcomes under each policy.

    `on_progress` is told how many are done, in fractions. `spread` runs all but the first, as `map` would.
    """
    first, *others = policies
    simulation = _Simulation({**scenario.related, key: replace(definition, overlap=first)}, scenario)
    for share in simulation.play():
        on_progress(share)
    schedule = simulation.schedules[key]
    results = {first: outcomes_of(schedule, scenario)}
    if first != "allow_all" and not schedule.had_overlap():
        # No policy was ever asked, so all would do the same.
        return dict.fromkeys(policies, results[first])
    found = spread(partial(_outcomes_under, key, definition, scenario), others)
    for policy, outcomes in zip(others, found, strict=True):
        results[policy] = outcomes
        on_progress(len(results))
    return results


def simulate_as_written(
    definitions: Mapping[str, Definition], scenario: Scenario, on_progress: Callable[[float], None]
) -> dict[str, Outcomes]:
    """Returns the outcomes of schedules that run together, each under its own policy."""
    simulation = _Simulation(definitions, scenario)
    for share in simulation.play():
        on_progress(share)
    return {key: outcomes_of(schedule, scenario) for key, schedule in simulation.schedules.items()}


def _outcomes_under(key: str, definition: Definition, scenario: Scenario, policy: Overlap) -> Outcomes:
    return compare_policies(key, definition, [policy], scenario, lambda share: None)[policy]


def _as_simulated(key: str, definition: Definition, keys: Container[str], scenario: Scenario) -> Definition:
    """Returns the definition cut to the scenario's span, without the features that are not simulated."""
    times, sla = definition.times, definition.sla or Sla()
    # Simulated jobs report no steps of their own.
    run, steps = sla.run, {name: pair for name, pair in sla.steps.items() if name in definition.steps}
    # A dependant keeps its past, since the due time before its first says which upstream times that needs.
    first = times.start if definition.after and not times.at else max(scenario.start, times.start or 0)
    last = min(scenario.end - 1, scenario.end if times.end is None else times.end)
    return replace(
        definition,
        times=replace(times, start=first, end=last),
        after=tuple(link for link in definition.after if upstream_key(key, link) in keys),
        max_running=definition.max_running if definition.overlap == "allow_all" else None,
        paused=None,
        input=None,
        # This stands for heartbeats that always arrive, which would otherwise be most of the work.
        heartbeat_timeout_seconds=_NEVER_SECONDS,
        steps={
            name: replace(step, input=None, heartbeat_timeout_seconds=None)
            for name, step in definition.steps.items()
        },
        sla=Sla(run, steps) if steps or run != DeadlinePair() else None,
    )


class _Simulation:
    """Runs several schedules on one clock."""

    def __init__(self, definitions: Mapping[str, Definition], scenario: Scenario) -> None:
        self._scenario = scenario
        self._pools = SimulatedPools(scenario.pools)
        upstreams = SimulatedUpstreams(definitions, scenario)
        self.schedules = {
            key: SimulatedSchedule(
                key, _as_simulated(key, each, definitions, scenario), scenario, self._pools, upstreams
            )
            for key, each in definitions.items()
        }

    def play(self) -> Iterator[float]:
        """Yields the share of the span that is done, as that grows."""
        scenario, schedules = self._scenario, self.schedules.values()
        span_seconds = scenario.end - scenario.start
        last_time = scenario.end + max(span_seconds, _MIN_FOLLOW_SECONDS)
        now, percent = scenario.start - 1.0, 0
        for schedule in schedules:
            schedule.put(now)
        while True:
            times = [schedule.next_time() for schedule in schedules]
            pools_time = self._pools.next_time()
            if (now := scenario.first_time_up(max(now, min(pools_time, *times)))) > last_time:
                return
            for schedule, time in zip(schedules, times, strict=True):
                if time <= now:
                    schedule.take_turn(now)
            # After all the schedules, so that starts of one instant meet in a pool's order.
            if pools_time <= now:
                for granted in self._pools.take_turn(now):
                    self.schedules[granted.key].inbox.append(granted)
            if percent < (percent := min(100, int(100 * (now - scenario.start) / span_seconds))):
                yield percent / 100
