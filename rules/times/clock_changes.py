"""Cuts time into spans within which a zone's clock runs evenly."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from .patterns import DAY_SECONDS

# `zoneinfo` does not list a zone's changes, so they are found by probing, one block at a time.
# No zone has kept an offset for less than six days since 1970.
_PROBE_SECONDS = 4 * DAY_SECONDS
_BLOCK_SECONDS = 96 * _PROBE_SECONDS


class Span(NamedTuple):
    """The instants from `first` to `last`, at which the clock shows the instant plus `offset`."""

    first: int
    last: int
    offset: int
    repeated: bool = False  # the clock has shown these times before
    jumped_seconds: int = 0  # the span is the one second at which the clock jumped this far ahead


def spans(zone: ZoneInfo, first: int, last: int, *, descending: bool = False) -> Iterator[Span]:
    """Yields the spans that cover the instants from `first` to `last`, cut to fit."""
    direction = -1 if descending else 1
    for block in range(first // _BLOCK_SECONDS, last // _BLOCK_SECONDS + 1)[::direction]:
        for span in _block_spans(zone, block)[::direction]:
            if span.first <= last and span.last >= first:
                yield _cut(span, first, last)


def utc_offset(zone: ZoneInfo, instant: int) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _cut(span: Span, first: int, last: int) -> Span:
    return Span(max(span.first, first), min(span.last, last), *span[2:])


@lru_cache(maxsize=8192)
def _block_spans(zone: ZoneInfo, block: int) -> tuple[Span, ...]:
    first, last = block * _BLOCK_SECONDS, (block + 1) * _BLOCK_SECONDS - 1
    found = []
    # Repeated times may reach into the block from a change just before it.
    start = first - _PROBE_SECONDS
    offset = utc_offset(zone, start)
    for probe in range(first, last + 2, _PROBE_SECONDS):
        new_offset = utc_offset(zone, probe)
        if new_offset == offset:
            continue
        change = _first_with_offset(zone, new_offset, range(probe - _PROBE_SECONDS, probe + 1))
        found.append(Span(start, change - 1, offset))
        if new_offset > offset:
            found.append(Span(change, change, new_offset, jumped_seconds=new_offset - offset))
        else:
            found.append(Span(change, change + offset - new_offset - 1, new_offset, repeated=True))
        start, offset = found[-1].last + 1, new_offset
    found.append(Span(start, last, offset))
    return tuple(cut for span in found if (cut := _cut(span, first, last)).first <= cut.last)


def _first_with_offset(zone: ZoneInfo, offset: int, instants: range) -> int:
    return instants[bisect_left(instants, True, key=lambda instant: utc_offset(zone, instant) == offset)]
