"""Checks the dependencies among the schedules of files, and orders those for `apply`."""

from collections.abc import Iterator, Mapping

from ..messages.definition import Definition
from ..messages.errors import quoted
from ..messages.names import schedule_key, split_key
from ..rules.upstreams.graph import NO_REPORTS, Graph, cycle_words, cycles_in, upstream_keys, upstreams_first
from .tables import key_label


def graph_problems(namespaces: Mapping[str, Mapping[str, Definition]]) -> Iterator[tuple[str, str]]:
    """Yields each problem among the schedules of these namespaces, after the namespace that has it."""
    graph = {key: keys for space, each in namespaces.items() for key, keys in _graph(space, each).items()}
    for key, upstreams in graph.items():
        namespace, dependant = split_key(key)
        for space, name in map(split_key, upstreams):
            upstream = namespaces.get(space, {}).get(name)
            if upstream and not upstream.capabilities.reports_completion:
                yield namespace, f"{key_label(dependant)}: after: {quoted(name)} has {NO_REPORTS}"
    for cycle in cycles_in(graph):
        namespace, dependant = split_key(cycle[0])
        yield namespace, f"{key_label(dependant)}: after: makes a cycle: {cycle_words(cycle)}"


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
