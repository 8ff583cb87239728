"""Puts and deletes windows, and forgets the definitions that nothing can need any more."""

import math

from msgspec import msgpack
from msgspec.structs import replace

from ...messages.commands import DeleteWindow, PutWindow
from ...messages.definition import TimeSpec
from ...messages.errors import Refusal, quoted
from ...messages.instants import format_instant
from ...messages.windows import WindowDefinition
from ..times import timetable
from .history import WindowRevision, Windows

# For a whole installation. Those that are over do not count.
MAX_WINDOWS = 1_000
# The past is kept for the times and deadlines that an outage leaves, and for `why`.
HISTORY_SECONDS = 90 * 86_400.0
MAX_PAST_REVISIONS = 4_000


class WindowEditor:
    """Applies one turn's commands, and collects the revisions that they add."""

    def __init__(self, windows: Windows | None, now: float) -> None:
        self.now = now
        self._earlier = windows.revisions if windows else []
        self._current = {key: term.definition for key, term in windows.current.items()} if windows else {}
        self._live = {key for key, each in self._current.items() if not _ended_by(each, now)}
        self.version = windows.version if windows else 0
        self.added: list[WindowRevision] = []

    def source_of(self, command: PutWindow | DeleteWindow) -> bytes | None:
        """Returns the present table of the window that a command names."""
        definition = self._current.get((command.namespace, command.window))
        return definition.source if definition else None

    def put(self, command: PutWindow, definition: WindowDefinition) -> None:
        key = command.namespace, command.window
        if not definition.starts.has_times:
            definition = _beginning_at(definition, math.floor(self.now))
        if definition == self._current.get(key):
            return
        if _ended_by(definition, self.now):
            self._live.discard(key)
        elif key in self._live or len(self._live) < MAX_WINDOWS:
            self._live.add(key)
        else:
            raise Refusal(
                f"window: {MAX_WINDOWS:,} are in force or to come, which is the limit", code="conflict"
            )
        self._current[key] = definition
        self._add(*key, definition)

    def delete(self, command: DeleteWindow) -> None:
        key = command.namespace, command.window
        if self._current.pop(key, None) is None:
            raise no_such_window(*key)
        self._live.discard(key)
        self._add(*key, None)

    def forgotten(self) -> set[int]:
        """Returns the versions to remove. Each window loses its oldest first, so none of them comes back."""
        revisions = [*self._earlier, *self.added]
        newest = {(each.namespace, each.name): each for each in revisions}
        # When each stopped mattering.
        ends: dict[tuple[str, str], float] = {}
        past = []
        for each in reversed(revisions):
            key = each.namespace, each.name
            if each is not newest[key]:
                past.append((ends[key], each.version))
            elif key not in self._live:
                past.append((max(each.time, _last_end(each.definition)), each.version))
            ends[key] = min(each.time, ends.get(key, math.inf))
        past.sort()
        too_old = sum(end < self.now - HISTORY_SECONDS for end, _ in past)
        count = max(too_old, len(past) - MAX_PAST_REVISIONS)
        return {version for _, version in past[:count]} - {self.version}

    def _add(self, namespace: str, name: str, definition: WindowDefinition | None) -> None:
        self.version += 1
        self.added.append(WindowRevision(self.version, namespace, name, self.now, definition))


def no_such_window(namespace: str, name: str) -> Refusal:
    return Refusal(f"window: there is no {quoted(name)} in the namespace {namespace}", code="not_found")


def _beginning_at(definition: WindowDefinition, start: int) -> WindowDefinition:
    table = {"start": format_instant(start), **msgpack.decode(definition.source or b"\x80")}
    end = definition.starts.end or start + definition.duration_seconds
    if end <= start:
        raise Refusal(f"end: {format_instant(end)} has passed")
    starts, source = TimeSpec(at=(start,)), msgpack.encode(table)
    return replace(definition, starts=starts, duration_seconds=end - start, source=source)


def _ended_by(definition: WindowDefinition, time: float) -> bool:
    return timetable(definition.starts).next_after(math.floor(time) - definition.duration_seconds) is None


def _last_end(definition: WindowDefinition | None) -> float:
    last = definition and timetable(definition.starts).previous_before(2**40)
    return last + definition.duration_seconds if definition and last else 0.0
