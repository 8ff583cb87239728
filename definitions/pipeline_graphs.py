"""Finds a schedule's pipeline, which is its steps, upstreams and dependants, and draws it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from msgspec import Struct

from ..messages.amounts import format_duration
from ..messages.definition import Definition, Upstream
from ..rules.upstreams.graph import upstream_keys
from ..rules.upstreams.periods import name_beside, upstream_key

# All that Mermaid could read as its own syntax, as HTML or as Markdown. Marks inside a word are safe.
_UNSAFE_IN_MERMAID = re.compile(r"[^\w ./-]|(?<![^\W_])[_./-]|[_./-](?![^\W_])")


class Found(NamedTuple):
    definition: Definition
    dependants: Sequence[str]


# Returns a schedule by its key, or words that say why it cannot.
Lookup = Callable[[str], Found | str]


class Link(Struct, frozen=True):
    schedule: str
    match: str
    offset_seconds: int


class StepNode(Struct, frozen=True):
    step: str
    after: tuple[str, ...]
    when: str


class ScheduleNode(Struct, frozen=True):
    """A schedule, named with its namespace if that is not the pipeline's own."""

    schedule: str
    after: list[Link] = []
    steps: list[StepNode] = []
    problem: str | None = None  # why nothing more is known of it


class Pipeline(Struct, frozen=True):
    """One schedule, with all that it waits for and all that waits for it, each after its own upstreams."""

    upstreams: list[ScheduleNode]
    schedule: ScheduleNode
    dependants: list[ScheduleNode]


def pipeline_of(key: str, own: Found, lookup: Lookup) -> Pipeline:
    found: dict[str, Found | str] = {key: own}

    def reached(neighbours: Callable[[str, Found], Sequence[str]]) -> list[ScheduleNode]:
        keys = [key]
        for each in keys:
            if isinstance(schedule := found[each], Found):
                new = [other for other in neighbours(each, schedule) if other not in found]
                found.update((other, lookup(other)) for other in new)
                keys += new
        return [_node(key, each, found[each]) for each in _in_order(keys[1:], found)]

    upstreams = reached(lambda each, schedule: upstream_keys(each, schedule.definition))
    return Pipeline(upstreams, _node(key, key, own), reached(lambda _, schedule: schedule.dependants))


def as_text(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    """Yields a line for each schedule and step: its name, and what it waits for."""
    groups = (
        ("Upstreams", pipeline.upstreams),
        ("Schedule", [pipeline.schedule]),
        ("Dependants", pipeline.dependants),
    )
    for heading, nodes in groups:
        if nodes:
            yield heading, ""
        for node in nodes:
            links = [
                link.schedule + (f" ({terms})" if (terms := _terms(link)) else "") for link in node.after
            ]
            yield f"  {node.schedule}", node.problem or _after(links)
            for step in node.steps:
                when = "" if step.when == "succeeded" else f", when {step.when}"
                yield f"    {step.step}", _after(step.after) + when


def as_mermaid(pipeline: Pipeline) -> Iterator[str]:
    """Yields the lines of a flowchart. Ids are made up, so a name is only ever a label."""
    nodes = [*pipeline.upstreams, pipeline.schedule, *pipeline.dependants]
    ids = {node.schedule: f"n{number}" for number, node in enumerate(nodes)}
    yield "flowchart LR"
    for node in nodes:
        own = ids[node.schedule]
        label = _label(f"{node.schedule} ({node.problem})" if node.problem else node.schedule)
        if not node.steps:
            yield f"    {own}[{label}]"
            continue
        steps = {step.step: f"{own}s{number}" for number, step in enumerate(node.steps)}
        yield f"    subgraph {own}[{label}]"
        yield from (f"        {steps[step.step]}({_label(step.step)})" for step in node.steps)
        for step in node.steps:
            arrow = _arrow("" if step.when == "succeeded" else step.when)
            yield from (f"        {steps[before]} {arrow} {steps[step.step]}" for before in step.after)
        yield "    end"
    for node in nodes:
        for link in node.after:
            if link.schedule not in ids:  # another upstream of a dependant
                ids[link.schedule] = f"n{len(ids)}"
                yield f"    {ids[link.schedule]}[{_label(link.schedule)}]"
            yield f"    {ids[link.schedule]} {_arrow(_terms(link))} {ids[node.schedule]}"
    yield f"    style {ids[pipeline.schedule.schedule]} stroke-width:3px"


def _in_order(keys: Sequence[str], found: Mapping[str, Found | str]) -> list[str]:
    graph = {
        key: upstream_keys(key, each.definition) if isinstance(each := found[key], Found) else []
        for key in sorted(keys)
    }
    try:
        return [key for key in TopologicalSorter(graph).static_order() if key in graph]
    except CycleError:
        return list(graph)  # two simultaneous puts can leave one, and it is then worth seeing


def _node(own_key: str, key: str, found: Found | str) -> ScheduleNode:
    name = name_beside(own_key, key)
    if isinstance(found, str):
        return ScheduleNode(name, problem=found)
    definition = found.definition

    def link(upstream: Upstream) -> Link:
        return Link(
            name_beside(own_key, upstream_key(key, upstream)), upstream.match, upstream.offset_seconds
        )

    steps = [
        StepNode(each, definition.steps[each].after, definition.steps[each].when)
        for each in definition.graph.order
    ]
    return ScheduleNode(name, [link(each) for each in definition.after], steps)


def _after(names: Sequence[str]) -> str:
    return f"after {', '.join(names)}" if names else ""


def _terms(link: Link) -> str:
    offset = f"offset {'-' if link.offset_seconds < 0 else '+'}{format_duration(abs(link.offset_seconds))}"
    return ", ".join(["latest"] * (link.match == "latest") + [offset] * bool(link.offset_seconds))


def _arrow(words: str) -> str:
    return f"-->|{_label(words)}|" if words else "-->"


def _label(text: str) -> str:
    escaped = _UNSAFE_IN_MERMAID.sub(lambda match: f"#{ord(match[0])};", text)
    return f'"{escaped}"'
