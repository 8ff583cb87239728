"""Keeps the times that were skipped ahead out of the buffer. Each has had its row since the command."""

from ...messages.internal import DroppedTimes, Due
from .draft import Draft
from .generation import Times, generate


def without_skipped(draft: Draft, batch: Due) -> list[Due]:
    """Returns the parts of a batch that lie between its skipped times."""
    times = Times(draft.key, draft.definition)
    spans = _unskipped_spans(draft, times, batch.from_cursor, batch.cursor)
    if spans is None:
        return [batch]
    if any(dropped.reason == "buffer_overrun" for dropped in batch.dropped):
        # These times are only counted, and are listed on from the starts of their own batch.
        return [
            generate(batch.key, batch.revision, draft.definition, after, batch.time, until=last)
            for after, last in spans
        ]
    pieces = [piece for dropped in batch.dropped for piece in dropped_without_skipped(draft, dropped)]
    starts = [start for start in batch.starts if start.nominal_time not in draft.record.skipped_times]
    return [Due(batch.key, batch.revision, batch.from_cursor, batch.cursor, None, batch.time, starts, pieces)]


def dropped_without_skipped(draft: Draft, dropped: DroppedTimes) -> list[DroppedTimes]:
    times = Times(draft.key, draft.definition)
    spans = _unskipped_spans(draft, times, dropped.first.nominal_time - 1, dropped.last_nominal_time)
    if spans is None:
        return [dropped]
    return [piece for after, last in spans for piece in times.drop(dropped.reason, after, last)]


def forget_passed_skips(draft: Draft) -> None:
    record = draft.record
    record.skipped_times = tuple(time for time in record.skipped_times if time > record.cursor)


def _unskipped_spans(draft: Draft, times: Times, after: int, last: int) -> list[tuple[int, int]] | None:
    """Returns each run of due times as the time before it and its last, or None if none is skipped."""
    skipped = [time for time in draft.record.skipped_times if after < time <= last]
    if not skipped:
        return None
    spans = zip((after, *skipped), (*skipped, last + 1), strict=True)
    ends = ((begin, times.last_reached(begin, end - 1, jittered=False)) for begin, end in spans)
    return [(begin, end) for begin, end in ends if end > begin]
