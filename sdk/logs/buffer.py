"""Holds the part of one try's output that has not been sent, and drops its middle when there is too much."""

from typing import NamedTuple

from ...messages.logs import DEFAULT_LOG_BYTES, MAX_CHUNK_BYTES

_HEAD_BYTES = _TAIL_BYTES = DEFAULT_LOG_BYTES // 2
# After a cut, the rest of a line is dropped too, unless it is longer than this.
_MAX_PARTIAL_LINE_BYTES = 1024


class Piece(NamedTuple):
    offset: int
    text: str
    skipped: int


class OutputBuffer:
    """Keeps UTF-8 in two parts: the head, from the first bytes of the output, and the tail, its newest."""

    def __init__(self) -> None:
        self._taken = 0  # the offset at which the head begins
        self._written = 0  # the offset at which the tail ends
        self._head = bytearray()
        self._tail = bytearray()

    def __len__(self) -> int:
        return len(self._head) + len(self._tail)

    @property
    def head_bytes(self) -> int:
        return len(self._head)

    def write(self, data: bytes) -> None:
        has_only_head = self._taken + len(self._head) == self._written
        split = _character_start(data, _HEAD_BYTES - self._written) if has_only_head else 0
        self._head += data[:split]
        self._tail += data[max(split, len(data) - _TAIL_BYTES) :]
        del self._tail[:-_TAIL_BYTES]
        self._written += len(data)

    def skip(self, count: int) -> None:
        """Counts bytes that were dropped before they got here."""
        self._tail.clear()
        self._written += count

    def cut_to(self, limit: int) -> None:
        """Keeps at most `limit` bytes: the oldest and the newest, half of each."""
        if len(self) <= limit:
            return
        split = _character_start(self._head, limit // 2)
        if self._taken + len(self) == self._written:  # the head runs on into the tail
            self._tail[:0] = self._head[split:]
        self._head = self._head[:split]
        self._tail = self._tail[len(self._head) - limit :]

    def take(self) -> Piece:
        """Removes and returns the oldest bytes, as many as fit a chunk."""
        part, offset = self._head, self._taken
        if not part:
            part = self._tail
            if self._written - len(part) > self._taken:
                del part[: _line_start(part)]
            offset = self._written - len(part)
        size = _character_start(part, MAX_CHUNK_BYTES)
        if size < len(part):  # what is left may yet be cut, so this ends with a whole line if it can
            size = part.rfind(b"\n", max(0, size - _MAX_PARTIAL_LINE_BYTES), size) + 1 or size
        piece = Piece(offset, part[:size].decode(), offset - self._taken)
        del part[:size]
        self._taken = offset + size
        return piece


def _character_start(data: bytes | bytearray, position: int) -> int:
    """Returns the last place, up to `position`, at which `data` can be split between two characters."""
    position = max(0, min(position, len(data)))
    while 0 < position < len(data) and _is_continuation(data[position]):
        position -= 1
    return position


def _line_start(data: bytearray) -> int:
    """Returns where the first whole line begins or, if none begins soon, the first whole character."""
    position = data.find(b"\n", 0, min(_MAX_PARTIAL_LINE_BYTES, len(data) - 1)) + 1
    while position < len(data) and _is_continuation(data[position]):
        position += 1
    return position


def _is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80
