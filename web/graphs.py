"""Turns a run's steps, or the schedules around one, into the boxes of a drawing."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from ..messages.amounts import format_duration
from ..messages.names import name_of, split_key
from ..messages.plain_words import words
from ..queries.related_runs import Dependencies, ScheduleNode
from ..queries.step_views import StepView
from .formats import link, tone
from .graph_layout import Box, Layout, lay_out

# These are pixels, and agree with pipelines.css.
_NODE_HEIGHT = 46
_MIN_WIDTH = 120
_MAX_WIDTH = 220
_CHARACTER_WIDTH = 7.6
_PADDING = 20
_ICON_WIDTH = 22
_CELL = 22
_LINE = 22
_MIN_CELLS_A_ROW = 8

_MAX_NAMED_IN_GROUP = 3
_WORST_FIRST = ("bad", "warn", "busy", "paused", "wait", "quiet", "info", "good")


class Node(NamedTuple):
    name: str
    tone: str
    status: str
    detail: str = ""
    address: str | None = None
    is_critical: bool = False
    is_current: bool = False


class Placed(NamedTuple):
    node: Node
    # From the corner of its box.
    x: int
    y: int


class Group(NamedTuple):
    """A box with several members: a cell for each, and a line for the few that matter most."""

    prefix: str
    tone: str
    tally: str
    is_critical: bool
    cells: list[Placed]
    named: list[Placed]
    width: int
    height: int


class Drawing(NamedTuple):
    nodes: dict[str, Node]
    layout: Layout
    critical_edges: set[tuple[int, int]]

    @property
    def tally(self) -> str:
        return _tally(list(self.nodes.values()))

    def group(self, box: Box) -> Group:
        return _group([self.nodes[name] for name in box.members])


def shortened(name: str, width: int) -> str:
    """Returns a name that fits a box. It cuts the middle, since names tend to differ in their ends."""
    room = round((width - _PADDING - _ICON_WIDTH) / _CHARACTER_WIDTH)
    return name if len(name) <= room else f"{name[: room // 2]}…{name[-((room - 1) // 2) :]}"


def _step_status(step: StepView) -> tuple[str, str]:
    """Returns the tone and the words of a step's state."""
    if step.state is None or step.open_before:
        return "wait", "not begun"
    if step.reused_from:
        return tone(step.state), "kept"
    if step.reason == "not_needed":
        return "quiet", "not needed"
    if step.waiting_for:
        return "paused", f"waiting for a {step.waiting_for[0].kind}"
    return tone(step.state), words(step.state)


def draw_steps(steps: Mapping[str, StepView], critical_path: list[str], current: str | None) -> Drawing:
    # A run without a branch would have every step marked.
    path = (
        critical_path if any(step.spans and name not in critical_path for name, step in steps.items()) else []
    )
    nodes = {
        name: Node(
            name,
            *_step_status(step),
            "" if step.ran_seconds is None else format_duration(step.ran_seconds),
            step.run_id and link("/why", run_id=step.run_id),
            name in path,
            name == current,
        )
        for name, step in steps.items()
    }
    return _draw(nodes, {name: list(step.after) for name, step in steps.items()}, path)


def draw_dependencies(found: Dependencies) -> Drawing:
    schedules = [*found.upstreams, found.schedule, *found.dependants]
    home = f"{split_key(found.schedule.key)[0]}/"
    nodes = {
        each.key: Node(
            each.key.removeprefix(home) if each.key.startswith(home) else name_of(each.key),
            *_schedule_status(each),
            address=link("/dependencies", **_address(each.key)) if each.exists else None,
            is_current=each is found.schedule,
        )
        for each in schedules
    }
    return _draw(nodes, {each.key: list(each.after) for each in schedules}, [])


def _schedule_status(node: ScheduleNode) -> tuple[str, str]:
    """Returns the tone and the words for a schedule, which are mostly those of its latest due time."""
    if not node.is_readable:
        return "quiet", "not yours to read"
    if not node.exists:
        return "bad", "does not exist"
    if node.is_paused:
        return "paused", "paused"
    if node.latest is None or node.latest.state is None:
        return "wait", "no run yet"
    return (
        ("quiet", "skipped")
        if node.latest.is_skipped
        else (tone(node.latest.state), words(node.latest.state))
    )


def _address(key: str) -> dict[str, str]:
    return dict(zip(("namespace", "schedule"), split_key(key), strict=True))


def _draw(nodes: dict[str, Node], graph: dict[str, list[str]], path: list[str]) -> Drawing:
    layout = lay_out(graph, lambda members: _size([nodes[name] for name in members]))
    number = {name: index for index, box in enumerate(layout.boxes) for name in box.members}
    return Drawing(nodes, layout, {(number[one], number[other]) for one, other in pairwise(path)})


def _worst_first(nodes: list[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: _WORST_FIRST.index(node.tone))


def _tally(nodes: list[Node]) -> str:
    counts = Counter(node.status for node in _worst_first(nodes))
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


def _group(members: list[Node]) -> Group:
    worst_first = _worst_first(members)
    notable = [node for node in worst_first if node.tone in ("bad", "warn", "busy") or node.is_current]
    named = sorted(notable, key=lambda node: not node.is_current)[:_MAX_NAMED_IN_GROUP]
    across, left = max(_MIN_CELLS_A_ROW, math.ceil(math.sqrt(len(members)))), _PADDING // 2
    below_cells = _NODE_HEIGHT + math.ceil(len(members) / across) * _CELL
    return Group(
        os.path.commonprefix([node.name for node in members]).rstrip("0123456789"),  # noqa: RUF071
        worst_first[0].tone,
        _tally(members),
        any(node.is_critical for node in members),
        [
            Placed(node, left + place % across * _CELL, _NODE_HEIGHT + place // across * _CELL)
            for place, node in enumerate(members)
        ],
        [Placed(node, left, below_cells + place * _LINE) for place, node in enumerate(named)],
        across * _CELL + _PADDING,
        below_cells + len(named) * _LINE + left,
    )


def _size(members: list[Node]) -> tuple[int, int]:
    if len(members) > 1:
        group = _group(members)
        return group.width, group.height
    [node] = members
    # The second line has smaller letters.
    length = max(len(node.name), len(f"{node.status} · {node.detail}") * 0.75)
    width = round(length * _CHARACTER_WIDTH) + _PADDING + _ICON_WIDTH
    return max(_MIN_WIDTH, min(_MAX_WIDTH, width)), _NODE_HEIGHT
