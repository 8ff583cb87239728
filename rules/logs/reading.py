"""Turns a log's segments into the parts of a page, and decides when a follower has seen all."""

from bisect import bisect_right
from collections.abc import Sequence

from ...messages.amounts import counted
from ...messages.logs import LogPart, PartKind
from ..runs.model import Run
from .model import Log, Segment

# How long a follower waits for chunks that others have overtaken. Those of a dead node take about a lease.
LATE_CHUNK_SECONDS = 15.0
# How long it waits for a first chunk after the run has closed. A job that prints nothing sends none.
FIRST_CHUNK_SECONDS = 3.0


class PageWriter:
    """Collects the parts of one page, from an offset on. Each marker gets a line of its own."""

    def __init__(self, offset: int, is_mid_line: bool) -> None:
        self.parts: list[LogPart] = []
        self.offset = offset
        self.is_mid_line = is_mid_line
        # It has stopped at a gap that may still be filled.
        self.is_waiting = False

    def add(self, log: Log, segments: Sequence[Segment], *, are_last: bool, patient_after: float) -> None:
        """Adds the segments and the gaps among them. It stops at a gap that opened after `patient_after`."""
        text = bytearray()
        for start, data, arrival_time in (kept for each in segments for kept in _kept(log, each)):
            if start > self.offset + len(text):
                self._add_text(text)
                self._add_gap(log, start, may_fill=arrival_time > patient_after)
                if self.is_waiting:
                    return
            text += data[self.offset + len(text) - start :]
        self._add_text(text)
        if are_last:
            self._add_gap(log, log.size, may_fill=log.updated_time > patient_after)

    def begin_again(self) -> None:
        """Marks where another execution of the same try begins."""
        self.offset = 0
        self._add_marker("repeat", 0, "the same try ran again")

    def _add_text(self, data: bytearray) -> None:
        """Moves the data into a part. A character that a cut has divided is left out."""
        if data:
            text = data.decode(errors="ignore")
            self.parts.append(LogPart("text", self.offset, len(data), text))
            self.offset += len(data)
            self.is_mid_line = not text.endswith("\n") if text else self.is_mid_line
            data.clear()

    def _add_gap(self, log: Log, stop: int, *, may_fill: bool) -> None:
        while self.offset < stop:
            place = bisect_right(log.settled, self.offset)
            size = min([stop, *log.settled[place : place + 1]]) - self.offset
            if place % 2:
                self._add_marker("cut", size, f"{counted(size, 'byte')} cut")
            elif may_fill:
                self.is_waiting = True
                return
            else:
                self._add_marker("missing", size, f"{counted(size, 'byte')} missing")

    def _add_marker(self, kind: PartKind, size: int, words: str) -> None:
        self.parts.append(LogPart(kind, self.offset, size, "\n" * self.is_mid_line + f"[... {words} ...]\n"))
        self.offset += size
        self.is_mid_line = False


def _kept(log: Log, segment: Segment) -> list[Segment]:
    """Returns what the cut leaves of a segment. One that it only partly covers is still stored whole."""
    if not log.cut:
        return [segment]
    offset, data, time = segment
    tail_offset = max(offset, log.cut.stop)
    head = Segment(offset, data[: max(0, log.cut.start - offset)], time)
    return [part for part in (head, Segment(tail_offset, data[tail_offset - offset :], time)) if part.data]


def is_try_over(run: Run | None, try_number: int, log: Log | None, now: float) -> bool:
    """Says whether no more output of a try is to be expected. `run` is None if the ledger has none."""
    if log is not None and log.has_ended:
        return True
    if log is not None and run is not None and run.state == "sent":
        return False  # it closed when the broker had its start, so only its log can say
    close_time = 0.0 if run is None else _close_time(run, try_number)
    if close_time is None:
        return False
    if log is None:
        return now >= close_time + FIRST_CHUNK_SECONDS
    return now >= max(close_time, log.updated_time) + LATE_CHUNK_SECONDS


def is_run_over(run: Run | None, try_number: int, now: float) -> bool:
    """Says whether no try after this one is going to have output."""
    if run is None:
        return True
    if run.current_try.number <= try_number:
        return not run.is_open
    return is_try_over(run, run.current_try.number, None, now)


def _close_time(run: Run, try_number: int) -> float | None:
    earlier = (each.close_time for each in run.earlier_tries if each.try_number >= try_number)
    return next(earlier, run.close_time)
