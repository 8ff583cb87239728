"""Simulates a schedule under several overlap policies, on all the machine's cores if that is quicker."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from ..messages.definition import Definition, Overlap
from ..messages.instants import to_datetime
from ..rules.simulation import Outcomes, Scenario, Spread, compare_policies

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


def compare(
    key: str,
    definition: Definition,
    policies: list[Overlap],
    scenario: Scenario,
    on_progress: Callable[[float], None],
) -> Comparison:
    """Runs the simulations. `on_progress` is told how many policies are done, in fractions."""
    is_watched = not definition.capabilities.is_sent
    notes = {
        "It is not simulated: it is only watched, so Dueline starts nothing.": is_watched,
        "It is simulated as if it were not paused.": definition.paused and not is_watched,
        "The deadlines of its steps are left out.": definition.sla
        and definition.sla.steps
        and not is_watched,
    }
    spread: Spread = (
        _map_in_processes if count_starts(definition, scenario) >= _STARTS_WORTH_SPREADING else map
    )
    return Comparison(
        start=to_datetime(scenario.start),
        end=to_datetime(scenario.end),
        timezone=definition.times.timezone,
        overlap=definition.overlap,
        policies={}
        if is_watched
        else compare_policies(key, definition, policies, scenario, on_progress, spread),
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
