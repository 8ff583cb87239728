"""Simulates a schedule under several overlap policies, on all the machine's cores if that is quicker."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from ..messages.amounts import counted
from ..messages.definition import Definition, Overlap
from ..messages.errors import quoted
from ..messages.instants import to_datetime
from ..messages.names import split_key
from ..rules.pools.model import pool_key
from ..rules.simulation import Outcomes, Scenario, Spread, compare_policies
from ..rules.simulation.simulation import simulate_as_written
from ..rules.upstreams.graph import upstream_keys
from ..rules.upstreams.periods import name_beside

# With fewer, starting processes takes longer than the work.
_STARTS_WORTH_SPREADING = 2_000


class Comparison(Struct, frozen=True, kw_only=True):
    """One schedule's simulated outcomes under each policy."""

    start: datetime
    end: datetime
    timezone: str
    overlap: Overlap  # the file's own
    policies: dict[Overlap, Outcomes]
    notes: list[str]


class SharedRuns:
    """Simulates each group of schedules once, under the file's policies, for all that are in it."""

    def __init__(self) -> None:
        self._outcomes: dict[object, dict[str, Outcomes]] = {}

    def outcomes(
        self, key: str, definition: Definition, scenario: Scenario, on_progress: Callable[[float], None]
    ) -> Outcomes:
        definitions = {**scenario.related, key: definition}
        group = frozenset(definitions), scenario.start, scenario.outages
        if group not in self._outcomes:
            self._outcomes[group] = simulate_as_written(definitions, scenario, on_progress)
        return self._outcomes[group][key]


def compare(
    key: str,
    definition: Definition,
    policies: list[Overlap],
    scenario: Scenario,
    on_progress: Callable[[float], None],
    shared: SharedRuns | None = None,
) -> Comparison:
    """Runs the simulations. `on_progress` is told how many policies are done, in fractions.

    With `shared`, only the schedule's own policy is simulated.
    """
    is_watched = not definition.capabilities.is_sent
    notes = {
        "It is not simulated: it is only watched, so Dueline starts nothing.": is_watched,
        "It is simulated as if it were not paused.": definition.paused and not is_watched,
        "The deadlines of the steps that its job reports are left out.": definition.sla
        and definition.sla.steps.keys() - definition.steps.keys()
        and not is_watched,
    }
    for pool in dict.fromkeys(job.pool for job in definition.jobs() if job.pool):
        note = f"The pool {quoted(pool)} is not in the file, so it is simulated without limits."
        notes[note] = pool_key(split_key(key)[0], pool) not in scenario.pools
    for upstream in upstream_keys(key, definition):
        note = f"The upstream {quoted(name_beside(key, upstream))} is not simulated, and holds nothing up."
        notes[note] = upstream not in scenario.related
    others = counted(len(scenario.related), "other schedule")
    notes[f"It runs beside {others}, under the file's policies. --schedule compares all six."] = bool(shared)
    spread: Spread = (
        _map_in_processes if count_starts(definition, scenario) >= _STARTS_WORTH_SPREADING else map
    )
    if is_watched:
        outcomes = {}
    elif shared is not None:
        outcomes = {definition.overlap: shared.outcomes(key, definition, scenario, on_progress)}
    else:
        outcomes = compare_policies(key, definition, policies, scenario, on_progress, spread)
    return Comparison(
        start=to_datetime(scenario.start),
        end=to_datetime(scenario.end),
        timezone=definition.times.timezone,
        overlap=definition.overlap,
        policies=outcomes,
        notes=[note for note, applies in notes.items() if applies],
    )


def count_starts(definition: Definition, scenario: Scenario) -> int:
    """Returns how many first tries one simulation may have, those of steps and related schedules included."""
    definitions = definition, *scenario.related.values()
    return sum(scenario.count_due(each.times) * max(1, len(each.steps)) for each in definitions)


def _map_in_processes(
    function: Callable[[Overlap], Outcomes], items: Sequence[Overlap]
) -> Iterator[Outcomes]:
    """Yields the results in order. Only this process heeds Ctrl-C, and it ends the others as it leaves."""
    size = min(len(items), os.cpu_count() or 1)
    if size < 2:
        yield from map(function, items)
        return
    # A fork would copy the locks that a progress bar's thread holds.
    context = multiprocessing.get_context("spawn")
    with context.Pool(size, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(function, items)
