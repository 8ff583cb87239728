"""`dueline export`: prints a namespace as a file that `apply` reads back unchanged."""

import json
import math
import sys
from datetime import datetime

from ...definitions.tables import key_label
from ...definitions.toml_text import is_beyond_toml, leaves_of, toml_text
from ...messages.amounts import counted
from ...messages.errors import Refusal, quoted
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import ALL_NAMESPACES, DEFAULT_NAMESPACE
from ...sdk import Client, Invalid, ScheduleSummary
from ..completion import NamesArgument
from ..connection import Target, online
from ..options import JsonOption, LabelOption, labels_of
from ..progress import read_all

_NAMES_OF_TYPES: dict[type, str] = {bytes: "bytes", datetime: "a msgpack timestamp"}


@online
def export(
    target: Target, names: NamesArgument = None, label: LabelOption = None, as_json: JsonOption = False
) -> None:
    """Print a namespace's schedules, pools and windows as a file for `apply`, in TOML or JSON."""
    if target.namespace == ALL_NAMESPACES:
        raise Refusal("--namespace: a file holds one namespace, so export them one at a time")
    if names and label:
        raise Refusal("expected the names of schedules or --label, not both")
    with target.client() as client:
        found = client.iter_schedules(labels=labels_of(label), limit=MAX_PAGE_ITEMS)
        schedules = read_all("Reading", map(client.describe, names) if names else found)
        shared = {} if names or label else _pools_and_windows(client)
    # All or nothing, since `apply --prune` would delete whatever a partial file left out.
    if problems := [problem for each in schedules if (problem := _why_not_exportable(each, as_json))]:
        raise Refusal(*problems)
    document = {
        "namespace": target.namespace or DEFAULT_NAMESPACE,
        **shared,
        "schedules": {each.schedule: each.definition for each in schedules},
    }
    written = json.dumps(document, indent=2) + "\n" if as_json else toml_text(document)
    sys.stdout.buffer.write(written.encode())  # `apply` reads UTF-8, whatever the locale
    sys.stdout.buffer.flush()
    if paused := sum(each.paused and not each.definition.get("paused") for each in schedules):
        print(f"note: the file does not carry the pause of {counted(paused, 'schedule')}", file=sys.stderr)


def _pools_and_windows(client: Client) -> dict[str, object]:
    try:
        pools = {each.pool: each.definition for each in client.list_pools() if each.definition}
        windows = {each.window: each.definition for each in client.list_windows()}
    except Invalid:
        return {}  # the node is too old to know the commands, and beside such a node none can be put
    return {key: tables for key, tables in (("pools", pools), ("windows", windows)) if tables}


def _why_not_exportable(summary: ScheduleSummary, as_json: bool) -> str | None:
    name = quoted(summary.schedule)
    if summary.schedule != summary.schedule.strip():
        return f"{name}: a file cannot hold a name that begins or ends with a space"
    steps = summary.definition.get("steps", {})
    tables = {name: summary.definition} | {f"{name}: steps: {key_label(step)}": steps[step] for step in steps}
    problems = (_why_not_carried(label, table.get("input"), as_json) for label, table in tables.items())
    return next(filter(None, problems), None)


def _why_not_carried(name: str, given: object, as_json: bool) -> str | None:
    leaves = [] if given is None else list(leaves_of(given))
    for leaf in leaves:
        if isinstance(leaf, bytes | datetime) or (isinstance(leaf, float) and not math.isfinite(leaf)):
            what = _NAMES_OF_TYPES.get(type(leaf), repr(leaf))
            return f"{name}: input: holds {what}, which no file can carry; put it again as text"
    for leaf in () if as_json else leaves:
        if is_beyond_toml(leaf):
            return f"{name}: input: holds {json.dumps(leaf)}, which TOML cannot carry; export with --json"
    return None
