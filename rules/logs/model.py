"""Defines what is stored of a log. Only append to an `array_like` struct."""

from typing import NamedTuple

from msgspec import Struct


class Log(Struct, array_like=True):
    """The output of one execution of a try. A start that was delivered twice can leave two."""

    id: int
    run_id: str
    try_number: int
    start_time: float | None
    # How much is kept of each end. It is fixed when the log begins, so that all nodes cut alike.
    half_bytes: int
    updated_time: float = 0.0
    # The bytes of output that are known to exist, whether or not they are kept.
    size: int = 0
    has_ended: bool = False
    # Where the ranges that have arrived or been cut begin and end, by turns and in order.
    settled: list[int] = []
    stored_bytes: int = 0

    @property
    def cut(self) -> range:
        """Returns the offsets that are over the limit. It is empty for a short log, and only ever grows."""
        return range(self.half_bytes, self.size - self.half_bytes)


class Segment(NamedTuple):
    """Stored output. The segments of a log never overlap."""

    offset: int
    data: bytes
    arrival_time: float

    @property
    def end(self) -> int:
        return self.offset + len(self.data)
