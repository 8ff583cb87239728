"""`dueline graph`: prints a schedule's steps, upstreams and dependants, from a node or from a file."""

from functools import partial
from pathlib import Path
from typing import Annotated

from ...definitions.definition_reader import read_definition
from ...definitions.pipeline_graphs import Found, Pipeline, as_mermaid, as_text, pipeline_of
from ...definitions.schedule_file import load_schedule_file
from ...messages.errors import Refusal, unknown
from ...messages.names import DEFAULT_NAMESPACE, schedule_key, split_key
from ...messages.scalars import printable
from ...rules.upstreams.graph import upstream_keys
from ...sdk import Client, Denied, NotFound
from ..completion import NameArgument
from ..connection import Target, online
from ..options import JsonOption, option, switch
from ..output import print_json


@online
def graph(
    target: Target,
    name: NameArgument,
    file: Annotated[
        Path | None, option("--file", "FILE", "Read this schedule file, and ask no node.")
    ] = None,
    mermaid: Annotated[bool, switch("--mermaid", "Print a Mermaid flowchart.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a schedule's steps, all that it waits for, and all that waits for it."""
    if mermaid and as_json:
        raise Refusal("--mermaid: cannot be given together with --json")
    pipeline = _from_node(target, name) if file is None else _from_file(file, name)
    if as_json:
        print_json(pipeline)
    elif mermaid:
        print("\n".join(as_mermaid(pipeline)))
    else:
        lines = [(printable(name), printable(waits)) for name, waits in as_text(pipeline)]
        width = max(len(name) for name, _ in lines)
        print("\n".join(f"{name:{width}}  {waits}".rstrip() for name, waits in lines))


def _from_file(path: Path, name: str) -> Pipeline:
    file = load_schedule_file(path)
    if name not in file.definitions:
        raise Refusal(f"NAME: {unknown(name, file.definitions)}")
    definitions = {schedule_key(file.namespace, each): found for each, found in file.definitions.items()}
    dependants: dict[str, list[str]] = {}
    for key, definition in definitions.items():
        for upstream in upstream_keys(key, definition):
            dependants.setdefault(upstream, []).append(key)
    found = {key: Found(definition, dependants.get(key, ())) for key, definition in definitions.items()}
    key = schedule_key(file.namespace, name)
    return pipeline_of(key, found[key], lambda other: found.get(other, "not in the file"))


def _from_node(target: Target, name: str) -> Pipeline:
    key = schedule_key(target.namespace or DEFAULT_NAMESPACE, name)
    with target.client() as client:
        return pipeline_of(key, _describe(client, key), partial(_look_up, client))


def _look_up(client: Client, key: str) -> Found | str:
    try:
        return _describe(client, key)
    except NotFound:
        return "does not exist"
    except Denied:
        return "you may not read it"


def _describe(client: Client, key: str) -> Found:
    namespace, name = split_key(key)
    described = client.describe(name, namespace=namespace)
    definition = read_definition({**described.definition, "labels": None})  # a stored one may hold a NUL
    return Found(definition, [schedule_key(each.namespace, each.schedule) for each in described.dependants])
