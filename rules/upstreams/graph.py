"""Orders schedules by their dependencies, and finds and words the graphs that are refused."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from ...messages.definition import Definition
from .periods import name_beside, upstream_key

# The upstreams of each schedule, by key.
Graph = Mapping[str, Collection[str]]

NO_REPORTS = 'protocol = "send", under which no worker reports a success'


def upstream_keys(key: str, definition: Definition) -> list[str]:
    return list(dict.fromkeys(upstream_key(key, link) for link in definition.after))


def upstreams_first(graph: Graph) -> list[str]:
    """Returns the graph's schedules, each after its upstreams. It must have no cycle."""
    return [key for key in TopologicalSorter(graph).static_order() if key in graph]


def cycles_in(graph: Graph) -> Iterator[list[str]]:
    """Yields cycles that share no schedule. In each, a schedule is followed by the one that it waits for."""
    rest = dict(graph)
    while True:
        try:
            TopologicalSorter(rest).prepare()
            return
        except CycleError as error:
            cycle: list[str] = error.args[1][:0:-1]
        first = cycle.index(min(cycle))
        yield cycle[first:] + cycle[:first]
        for key in cycle:
            del rest[key]


def cycle_through(key: str, upstreams_of: Callable[[Iterable[str]], Graph]) -> list[str] | None:
    """Returns the shortest cycle that begins with a schedule. It asks for the graph a level at a time."""
    reached_from, level = {key: key}, [key]
    while level:
        found, level = upstreams_of(level), []
        for dependant, upstreams in found.items():
            if key in upstreams:
                cycle = [dependant]
                while cycle[-1] != key:
                    cycle.append(reached_from[cycle[-1]])
                return cycle[::-1]
            level += (new := [each for each in upstreams if each not in reached_from])
            reached_from |= dict.fromkeys(new, dependant)
    return None


def cycle_words(cycle: Sequence[str]) -> str:
    """Returns a cycle as "a after b after a"."""
    return " after ".join(name_beside(cycle[0], key) for key in (*cycle, cycle[0]))
