"""`dueline pool`: puts, lists, shows and deletes pools."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from ...messages.amounts import counted, format_duration
from ...messages.errors import Refusal, quoted
from ...messages.names import ALL_NAMESPACES, schedule_key
from ...messages.scalars import printable
from ...sdk import PoolEntry, PoolRecord
from ..connection import Target, online
from ..options import JsonOption, NoteOption, option
from ..output import print_json, print_table

app = typer.Typer(no_args_is_help=True, help="Limit how many jobs run at once, or how often they start.")

PoolArgument = Annotated[str, typer.Argument(metavar="NAME", help="The pool's name.")]

_NO_LIMIT = "none"
_NOTES = {
    "unknown": "never put, so its starts wait",
    "deleted": "deleted, so it limits nothing",
}


@app.command()
@online
def put(
    target: Target,
    name: PoolArgument,
    slots: Annotated[
        str | None, option("--slots", "N", 'How many tries may be under way at once, or "none".')
    ] = None,
    rate: Annotated[
        str | None, option("--rate", "RATE", 'How often one may start, as in 5/s, or "none".')
    ] = None,
    description: Annotated[str | None, option("--description", "TEXT", "Text for people.")] = None,
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a pool, or change it while it is in use. What no flag names stays as it is."""
    changes: dict[str, object] = {
        key: None if value.strip().lower() == _NO_LIMIT else value
        for key, value in (("slots", slots), ("rate", rate))
        if value is not None
    }
    if slots is not None and slots.isdecimal():
        changes["slots"] = int(slots[:19])
    if description is not None:
        changes["description"] = description or None
    if not changes:
        raise Refusal("--slots or --rate: is required")
    with target.client() as client:
        earlier = next((each.definition for each in client.list_pools(pool=name)), None)
        client.put_pool(name, (earlier or {}) | changes, note=note)
        pools = client.list_pools(pool=name)
    for pool in pools:
        if as_json:
            print_json(pool)
        else:
            print(printable(_summary(pool)))


@app.command("list")
@online
def list_pools(target: Target, as_json: JsonOption = False) -> None:
    """List pools, each with how many tries hold it and wait for it."""
    with target.client() as client:
        pools = client.list_pools()
    if as_json:
        print_json(pools)
    elif pools:
        columns = ("Pool", "Slots", "Rate", "In use", "Waiting", "Longest wait", "Description")
        print_table(columns, (_row(each, target) for each in pools), right=columns[1:-1])
    else:
        print("No pools.")


@app.command()
@online
def show(target: Target, name: PoolArgument, as_json: JsonOption = False) -> None:
    """Show which tries hold a pool's slots, and which wait, in order."""
    with target.client() as client:
        pools = client.list_pools(pool=name)
    if not pools:
        raise Refusal(
            f"pool: there is no {quoted(name)}; `dueline pool list` shows the pools", code="not_found"
        )
    for pool in pools:
        if as_json:
            print_json(pool)
        else:
            print(printable(_summary(pool)))
            _print_entries("Holder", pool.holders, pool.in_use)
            _print_entries("Waiter", pool.waiters, pool.waiting)


@app.command()
@online
def delete(target: Target, name: PoolArgument, note: NoteOption = None, as_json: JsonOption = False) -> None:
    """Remove a pool's limits. All that waits for it starts, and later starts that name it do not wait."""
    with target.client() as client:
        client.delete_pool(name, note=note)
    if as_json:
        print_json({"pool": name, "ok": True})
    else:
        print(printable(f"Deleted {name}. Starts that name it no longer wait."))


def _summary(pool: PoolRecord) -> str:
    definition = pool.definition or {}
    slots, rate = definition.get("slots"), definition.get("rate")
    limits = (
        [] if slots is None else [counted(int(slots), "slot") if isinstance(slots, int) else f"{slots} slots"]
    )
    limits += [f"a rate of {rate}"] if rate else []
    what = f"has {' and '.join(limits)}" if limits else f"was {_NOTES[pool.state]}"
    return f"{pool.pool} {what}: {pool.in_use:,} in use, {pool.waiting:,} waiting."


def _row(pool: PoolRecord, target: Target) -> list[object]:
    definition = pool.definition or {}
    return [
        schedule_key(pool.namespace, pool.pool) if target.namespace == ALL_NAMESPACES else pool.pool,
        definition.get("slots", "-"),
        definition.get("rate", "-"),
        pool.in_use,
        pool.waiting,
        _age(pool.oldest_wait_time) if pool.oldest_wait_time else "-",
        f"({_NOTES[pool.state]})" if pool.state in _NOTES else definition.get("description"),
    ]


def _print_entries(title: str, entries: Sequence[PoolEntry], total: int) -> None:
    if not entries:
        return
    print()
    rows = (
        (
            each.run_id,
            each.step or "-",
            each.try_number,
            each.state,
            each.priority,
            _age(each.since_time),
            each.latest_start_time or "-",
        )
        for each in entries
    )
    columns = (title, "Step", "Try", "State", "Priority", "For", "Latest start")
    print_table(columns, rows, right=("Try", "Priority", "For"))
    if total > len(entries):
        print(f"and {total - len(entries):,} more")


def _age(moment: datetime) -> str:
    return format_duration(time.time() - moment.timestamp())
