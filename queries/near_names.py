"""Refuses a name that no schedule has, and suggests a near one. Its cost does not grow with the store."""

import difflib
import string
from collections.abc import Iterator
from itertools import takewhile

from ..messages.errors import Refusal, quoted
from ..messages.names import schedule_key, split_key
from ..rules.runs.commands import no_such_schedule
from ..store.store import Store

_NEIGHBOURS = 200
_MAX_NAMESPACES = 100
# A slip that comes later than this leaves the name among its neighbours.
_MAX_SLIP_POSITION = 40
_LETTERS = string.ascii_lowercase + string.digits + "-_. "
_LEAST_LIKENESS = 0.6


class SuggestsElsewhere(Refusal):
    """A refusal that names a schedule of another namespace. `plain` is the same without that."""

    def __init__(self, plain: Refusal, key: str) -> None:
        self.plain, (self.namespace, name) = plain, split_key(key)
        suggestion = f"did you mean {quoted(name)} in the namespace {self.namespace}?"
        super().__init__(f"{plain}; {suggestion}", code=plain.code)


def unknown_schedule(store: Store, key: str) -> Refusal:
    refusal = no_such_schedule(key)
    near = _in_another_namespace(store, key) or _misspelt(store, key)
    if near is None:
        return refusal
    namespace, name = split_key(near)
    if namespace != split_key(key)[0]:
        return SuggestsElsewhere(refusal, near)
    return Refusal(f"{refusal}; did you mean {quoted(name)}?", code=refusal.code)


def _in_another_namespace(store: Store, key: str) -> str | None:
    """Returns a schedule of that very name. Alarms write "billing/report", so the name may be a key too."""
    name = split_key(key)[1]
    elsewhere = (schedule_key(namespace, name) for namespace in store.names.namespaces(_MAX_NAMESPACES))
    return min(
        store.names.existing([name, *elsewhere]), key=lambda found: (found != name, found), default=None
    )


def _misspelt(store: Store, key: str) -> str | None:
    """Returns the nearest of the names that are one slip away, or else of its neighbours in sorted order."""
    namespace, name = split_key(key)
    neighbours = [split_key(each)[1] for each in store.names.around(key, _NEIGHBOURS)]
    # The first wrong character cannot come after the longest beginning that some schedule shares.
    shared = max((_shared_length(name, other) for other in neighbours), default=0)
    guesses = {name.lower(), *_one_slip_away(name, min(shared, _MAX_SLIP_POSITION))}
    found = store.names.existing([schedule_key(namespace, guess) for guess in guesses])
    names = [split_key(each)[1] for each in found] or neighbours
    by_folded = {each.casefold(): each for each in sorted(names)}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=_LEAST_LIKENESS)
    return schedule_key(namespace, by_folded[nearest[0]]) if nearest else None


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _one_slip_away(name: str, last_position: int) -> Iterator[str]:
    """Yields the name with one character dropped, swapped with the next, added or changed."""
    for position in range(last_position + 1):
        head, tail = name[:position], name[position:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in _LETTERS + tail[:1].swapcase():
            yield head + letter + tail
            yield head + letter + tail[1:]
