"""Checks the dependencies among one file's schedules, and orders those for `apply`."""

from collections.abc import Iterator, Mapping

from ..messages.definition import Definition
from ..messages.errors import quoted
from ..messages.names import schedule_key, split_key
from ..rules.upstreams.graph import NO_REPORTS, Graph, cycle_words, cycles_in, upstream_keys, upstreams_first
from .tables import key_label


def graph_problems(namespace: str, definitions: Mapping[str, Definition]) -> Iterator[str]:
    graph = _graph(namespace, definitions)
    for key, upstreams in graph.items():
        for space, name in map(split_key, upstreams):
            upstream = definitions.get(name) if space == namespace else None
            if upstream and not upstream.capabilities.reports_completion:
                yield f"{key_label(split_key(key)[1])}: after: {quoted(name)} has {NO_REPORTS}"
    for cycle in cycles_in(graph):
        yield f"{key_label(split_key(cycle[0])[1])}: after: makes a cycle: {cycle_words(cycle)}"


def put_order(namespace: str, definitions: Mapping[str, Definition]) -> list[str]:
    """Returns the names in an order in which no put is refused for a dependency that the file removes.

    Upstreams come before their dependants. What cannot be an upstream comes last, when nothing is after it.
    """
    dependants = [split_key(key)[1] for key in upstreams_first(_graph(namespace, definitions))]
    names = [*(name for name, definition in definitions.items() if not definition.after), *dependants]
    return sorted(names, key=lambda name: not definitions[name].capabilities.reports_completion)


def _graph(namespace: str, definitions: Mapping[str, Definition]) -> Graph:
    dependants = {schedule_key(namespace, name): each for name, each in definitions.items() if each.after}
    return {key: upstream_keys(key, definition) for key, definition in dependants.items()}
