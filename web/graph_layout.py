"""Lays out a directed graph from left to right, in pixels. In a large one, similar nodes share a box."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

# The predecessors of each node.
Graph = Mapping[str, Sequence[str]]

# A graph of up to this many nodes is drawn in full.
_SMALL = 24
_MIN_GROUP = 6
_COLUMN_GAP = 40
_ROW_GAP = 12
_MARGIN = 6
# Beyond this many, an edge passes behind the boxes in its way.
_MAX_WAYPOINTS = 3_000


class Box(NamedTuple):
    members: list[str]
    # The members follow one another. Otherwise none of them waits for another.
    is_sequence: bool
    x: int
    y: int
    width: int
    height: int


class Edge(NamedTuple):
    # Positions in `Layout.boxes`.
    source: int
    target: int
    path: str


class Layout(NamedTuple):
    boxes: list[Box]
    edges: list[Edge]
    width: int
    height: int
    # It leaves out edges that others imply, and may have boxes with several members.
    is_condensed: bool


def lay_out(graph: Graph, size_of: Callable[[list[str]], tuple[int, int]]) -> Layout:
    """Returns the boxes and edges. `size_of` gives the width and the height that a box's members need."""
    graph = _without_cycles(graph)
    is_condensed = len(graph) > _SMALL
    if is_condensed:
        graph = _without_implied_edges(graph)
    groups = _alike(graph) if is_condensed else [[name] for name in graph]
    sequences = _sequences(graph, groups) if is_condensed else {}
    inside = {name for members in sequences.values() for name in members[1:]}
    groups = [sequences.get(members[0], members) for members in groups if members[0] not in inside]
    number = {name: index for index, members in enumerate(groups) for name in members}
    before = [
        sorted({number[other] for name in members for other in graph[name]} - {index})
        for index, members in enumerate(groups)
    ]
    sizes, columns = [size_of(members) for members in groups], _columns(before)
    routes = _routes(before, columns)
    heights = [height for _, height in sizes] + [0] * (len(columns) - len(groups))
    middles = _middles(columns, heights, routes)

    widths = [0] * (max(columns, default=0) + 1)
    for column, (width, _) in zip(columns, sizes, strict=False):
        widths[column] = max(widths[column], width)
    lefts = [_MARGIN]
    for width in widths:
        lefts.append(lefts[-1] + width + _COLUMN_GAP)
    boxes = [
        Box(members, members[0] in sequences, lefts[column], middle - height // 2, widths[column], height)
        for members, column, middle, height in zip(groups, columns, middles, heights, strict=False)
    ]

    def path(route: list[int]) -> str:
        parts: list[str] = []
        for one, other in pairwise(route):
            start, end = lefts[columns[one]] + widths[columns[one]], lefts[columns[other]]
            bend = (start + end) // 2
            parts.append(f"H{start}" if parts else f"M{start} {middles[one]}")
            parts.append(f"C{bend} {middles[one]} {bend} {middles[other]} {end - 6} {middles[other]}")
        return "".join(parts) + "h5m-5-4 5 4-5 4"

    bottom = max((middle + height // 2 for middle, height in zip(middles, heights, strict=True)), default=0)
    edges = [Edge(route[0], route[-1], path(route)) for route in routes]
    return Layout(boxes, edges, lefts[-1] - _COLUMN_GAP + _MARGIN, bottom + _MARGIN, is_condensed)


def _without_cycles(graph: Graph) -> Graph:
    """Returns the nodes, each after its predecessors, without edges that close a cycle or lead outside."""
    ordered: dict[str, list[str]] = {}
    seen: set[str] = set()
    for first in graph:
        stack = [] if first in seen else [(first, iter(graph[first]))]
        while stack:
            name, rest = stack[-1]
            seen.add(name)
            if (
                other := next((each for each in rest if each in graph and each not in seen), None)
            ) is not None:
                stack.append((other, iter(graph[other])))
            else:
                ordered[name] = [each for each in graph[name] if each in ordered]
                stack.pop()
    return ordered


def _without_implied_edges(graph: Graph) -> Graph:
    bits = {name: 1 << position for position, name in enumerate(graph)}
    ancestors: dict[str, int] = {}
    reduced = {}
    for name, before in graph.items():
        implied = 0
        for other in before:
            implied |= ancestors[other]
        reduced[name] = [other for other in before if not implied & bits[other]]
        ancestors[name] = implied + sum(bits[other] for other in set(reduced[name]))
    return reduced


def _followers(graph: Graph) -> Graph:
    followers: dict[str, list[str]] = {name: [] for name in reversed(list(graph))}
    for name, before in graph.items():
        for other in before:
            followers[other].append(name)
    return followers


def _alike(graph: Graph) -> list[list[str]]:
    """Groups the nodes whose predecessors are alike, and whose followers are too. Others stay alone."""

    def kinds(neighbours: Graph) -> dict[str, int]:
        numbers: dict[Hashable, int] = {}
        found: dict[str, int] = {}
        for name, others in neighbours.items():
            found[name] = numbers.setdefault(frozenset(found[other] for other in others), len(numbers))
        return found

    forwards, backwards = kinds(graph), kinds(_followers(graph))
    sizes = Counter((forwards[name], backwards[name]) for name in graph)
    groups = defaultdict[Hashable, list[str]](list)
    for name in graph:
        kind = forwards[name], backwards[name]
        groups[kind if sizes[kind] >= _MIN_GROUP else name].append(name)
    # A kind's number is higher than those of its predecessors.
    return sorted(groups.values(), key=lambda members: forwards[members[0]])


def _sequences(graph: Graph, groups: list[list[str]]) -> dict[str, list[str]]:
    """Returns the long lines without a branch, each under its first node."""
    followers, alone = _followers(graph), {members[0] for members in groups if len(members) == 1}
    lines: dict[str, list[str]] = {}
    for name in (name for name in graph if name in alone):
        before = graph[name]
        goes_on = len(before) == 1 and before[0] in alone and len(followers[before[0]]) == 1
        lines[name] = lines.pop(before[0]) if goes_on else []
        lines[name].append(name)
    return {line[0]: line for line in lines.values() if len(line) >= _MIN_GROUP}


def _columns(before: list[list[int]]) -> list[int]:
    columns: list[int] = []
    for its in before:
        columns.append(max((columns[other] + 1 for other in its), default=0))
    # A box without predecessors moves up to its first follower, which keeps its edges short.
    latest: dict[int, int] = {}
    for box, its in enumerate(before):
        for other in (other for other in its if not before[other]):
            latest[other] = min(latest.get(other, columns[box]), columns[box] - 1)
    return [latest.get(box, column) for box, column in enumerate(columns)]


def _routes(before: list[list[int]], columns: list[int]) -> list[list[int]]:
    """Returns each edge with a waypoint in every column that it crosses, and adds those to `columns`."""
    waypoints: dict[tuple[int, int], int] = {}
    routes = []
    for target, sources in enumerate(before):
        for source in sources:
            crossed = range(columns[source] + 1, columns[target] if len(waypoints) < _MAX_WAYPOINTS else 0)
            for column in (column for column in crossed if (source, column) not in waypoints):
                waypoints[source, column] = len(columns)
                columns.append(column)
            routes.append([source, *(waypoints[source, column] for column in crossed), target])
    return routes


def _middles(columns: list[int], heights: list[int], routes: list[list[int]]) -> list[int]:
    """Returns the height at which each box and waypoint lies, near those of its neighbours."""
    left, right = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
    for one, other in (pair for route in routes for pair in pairwise(route)):
        right[one].add(other)
        left[other].add(one)
    stacks = defaultdict[int, list[int]](list)
    for place, column in enumerate(columns):
        stacks[column].append(place)
    middles = [0.0] * len(columns)
    for neighbours in (left, right, left, right, left):
        for column in sorted(stacks, reverse=neighbours is right):
            wanted = {
                place: fmean([middles[other] for other in neighbours[place]] or [middles[place]])
                for place in stacks[column]
            }
            stacks[column].sort(key=wanted.__getitem__)
            for place, middle in _spread(stacks[column], wanted, heights).items():
                middles[place] = middle
    top = min((middle - height / 2 for middle, height in zip(middles, heights, strict=True)), default=0)
    return [round(middle - top) + _MARGIN for middle in middles]


def _spread(stack: list[int], wanted: Mapping[int, float], heights: list[int]) -> dict[int, float]:
    """Returns the positions that are nearest to those wanted, in this order and without an overlap."""
    offsets = [0.0]
    for one, other in pairwise(stack):
        offsets.append(offsets[-1] + (heights[one] + heights[other]) / 2 + _ROW_GAP)
    # Neighbours that would overlap move together, as a block with the mean of their shifts.
    blocks: list[tuple[float, int]] = []
    for place, offset in zip(stack, offsets, strict=True):
        total, count = wanted[place] - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            more, others = blocks.pop()
            total, count = total + more, count + others
        blocks.append((total, count))
    shifts = [total / count for total, count in blocks for _ in range(count)]
    return {place: shift + offset for place, shift, offset in zip(stack, shifts, offsets, strict=True)}
