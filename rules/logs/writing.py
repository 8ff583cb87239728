"""Adds chunks to a log, so that the result is the same however they are repeated, divided or ordered."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

from ...messages.logs import MAX_CHUNK_BYTES, LogChunk
from .model import Log, Segment

# A sender that counts its offsets wrongly leaves a gap with every chunk.
MAX_GAPS = 1_000


def add_chunks(log: Log, chunks: Sequence[LogChunk], now: float) -> tuple[list[Segment], int]:
    """Updates `log`. Returns the segments to store, and how many chunks were dropped for too many gaps."""
    encoded = sorted(((chunk, chunk.text.encode()) for chunk in chunks), key=lambda pair: pair[0].offset)
    log.size = max(log.size, *(chunk.offset + len(data) for chunk, data in encoded))
    log.has_ended |= any(chunk.end for chunk in chunks)
    log.updated_time = now
    _settle(log.settled, log.cut.start, log.cut.stop)

    pieces: list[tuple[int, bytearray]] = []
    dropped = 0
    for chunk, data in encoded:
        first, end = chunk.offset - chunk.skipped, chunk.offset + len(data)
        if len(log.settled) > 2 * MAX_GAPS and not _touches(log.settled, first, end):
            dropped += 1
            continue
        for start, stop in _unsettled(log.settled, chunk.offset, end):
            _append(pieces, start, data[start - chunk.offset : stop - chunk.offset])
        _settle(log.settled, first, end)
    return [Segment(offset, bytes(data), now) for offset, data in pieces], dropped


def _append(pieces: list[tuple[int, bytearray]], offset: int, data: bytes) -> None:
    """Adds data to the last piece if it continues that one, since each piece costs a row."""
    if pieces:
        last_offset, last = pieces[-1]
        if last_offset + len(last) == offset and len(last) + len(data) <= MAX_CHUNK_BYTES:
            last += data
            return
    pieces.append((offset, bytearray(data)))


def _settle(edges: list[int], start: int, stop: int) -> None:
    """Adds a range, and merges it with those that it touches."""
    if start < stop:
        left, right = bisect_left(edges, start), bisect_right(edges, stop)
        # An edge at an odd place lies within a range that is there already.
        edges[left:right] = [edge for edge, place in ((start, left), (stop, right)) if place % 2 == 0]


def _touches(edges: list[int], start: int, stop: int) -> bool:
    left = bisect_left(edges, start)
    return left % 2 == 1 or left != bisect_right(edges, stop)


def _unsettled(edges: list[int], start: int, stop: int) -> list[tuple[int, int]]:
    """Returns the parts of a range that no settled range covers."""
    if start >= stop:
        return []
    left = bisect_right(edges, start)
    parts = list(pairwise([start, *edges[left : bisect_left(edges, stop)], stop]))
    return parts[left % 2 :: 2]
