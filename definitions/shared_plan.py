"""Works out what applying a schedule file would do to its namespace's pools and windows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from ..messages.errors import Refusal
from ..messages.pools import PoolDefinition, PoolRecord
from ..messages.values import unpack_value
from ..messages.windows import WindowDefinition, WindowStatus
from .change_plan import Action, KeyChange
from .pool_reader import read_pool
from .schedule_file import ScheduleFile
from .window_reader import read_window

Kind = Literal["pool", "window"]
Shared = TypeVar("Shared", PoolDefinition, WindowDefinition)


class SharedChange(NamedTuple):
    """What is to happen to one pool or window."""

    kind: Kind
    name: str
    action: Action
    keys: tuple[KeyChange, ...] = ()
    table: dict[str, Any] | None = None  # what to put


class SharedPlan(NamedTuple):
    changes: list[SharedChange]
    warnings: list[str]


def plan_shared(
    file: ScheduleFile, pools: Sequence[PoolRecord], windows: Sequence[WindowStatus], *, prune: bool
) -> SharedPlan:
    """Returns what would happen to each pool and window. Only a kind that the file has a table of is pruned.

    Pruning never lifts a limit that is in use: that takes a delete by name.
    """
    live_pools = {each.pool: each.definition for each in pools if each.definition is not None}
    live_windows = {each.window: each.definition for each in windows}
    changes = [
        *_puts("pool", file.pools or {}, live_pools, read_pool),
        *_puts("window", file.windows or {}, live_windows, read_window),
    ]
    named = file.named_pools()
    known = {*(file.pools or ()), *(each.pool for each in pools if each.state != "unknown")}
    warnings = [
        f"pool {name} does not exist, so the starts that name it will wait until it is put"
        for name in sorted(named - known)
    ]
    if prune and file.pools is not None:
        for name in (name for name in live_pools if name not in file.pools):
            if name in named:
                warnings.append(f"pool {name} is not pruned, since a schedule of the file names it")
            else:
                changes.append(SharedChange("pool", name, "delete"))
    if prune and file.windows is not None:
        for each in (each for each in windows if each.window not in file.windows):
            if each.state == "in_force":
                warnings.append(f"window {each.window} is in force, so only `dueline window delete` ends it")
            else:
                changes.append(SharedChange("window", each.window, "delete"))
    return SharedPlan(changes, warnings)


def _puts(
    kind: Kind,
    wanted: Mapping[str, Shared],
    live: Mapping[str, dict[str, Any]],
    read: Callable[[object], Shared],
) -> Iterator[SharedChange]:
    def means(table: dict[str, Any], definition: Shared) -> bool:
        try:
            return _meaning(read(table)) == _meaning(definition)
        except Refusal:
            return False

    for name, definition in wanted.items():
        new, old = unpack_value(definition.source), live.get(name)
        if old is None:
            yield SharedChange(
                kind, name, "create", tuple(KeyChange(key, None, new[key]) for key in new), new
            )
        elif means(old, definition):
            yield SharedChange(kind, name, "unchanged")
        else:
            keys = (
                KeyChange(key, old.get(key), new.get(key))
                for key in {**new, **old}
                if old.get(key) != new.get(key) and not means(new | {key: old.get(key)}, definition)
            )
            yield SharedChange(kind, name, "update", tuple(keys), new)


def _meaning(definition: Shared) -> tuple[Shared, object]:
    """Returns what tells two definitions apart. A window keeps its description only in its source."""
    return replace(definition, source=None), unpack_value(definition.source).get("description")
