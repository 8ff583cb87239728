"""Which of the invoker's waiting work goes into its next turn."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# A burst leaves in parts, so that the executor and the broker work on one while the next is decided.
_DUE_TIMES_A_TURN = 800
_OTHER_ITEMS_A_TURN = 2_000
# A generous guess at the pace of a burst.
_SECONDS_A_START = 0.0003
_MAX_BURST_SECONDS = 30.0
# Enough to see a command that is queued behind the confirms and completions of 100,000 starts.
SHARD_PREFETCH = 512


class Waiting(NamedTuple):
    shard: int
    size: int
    are_starts: bool
    is_delivery: bool
    # From then on it goes ahead of due times.
    hurry_time: float


def burst_seconds(line: Iterable[Waiting]) -> float:
    """How long confirms and completions may have to wait for the starts that are ahead of them."""
    starts = sum(waiting.size for waiting in line if waiting.are_starts)
    return min(_MAX_BURST_SECONDS, starts * _SECONDS_A_START)


def choose(line: Sequence[Waiting], now: float, has_news: Callable[[int], bool]) -> list[bool]:
    """`has_news` says whether the line holds anything that may free a slot for the due times at that place.
    If so they take their shard's other messages along, or they would be skipped for a run that has ended.
    """
    chosen = _in_order(line, now)
    needed = {
        line[place].shard
        for place, is_taken in enumerate(chosen)
        if is_taken and line[place].are_starts and has_news(place)
    }
    return [
        is_taken or (waiting.shard in needed and not waiting.are_starts)
        for waiting, is_taken in zip(line, chosen, strict=True)
    ]


def _in_order(line: Sequence[Waiting], now: float) -> list[bool]:
    """A shard's other messages stay in order and go together, so a run's confirm and its completion often
    share one write.
    """
    # With its window full, a shard could not see a marker or a command that should hurry it.
    held = Counter(waiting.shard for waiting in line if waiting.is_delivery)
    served = {shard for shard, count in held.items() if count >= SHARD_PREFETCH}
    others: Counter[int] = Counter()
    for shard, size, are_starts, _, hurry_time in line:
        if not are_starts:
            others[shard] += size
            if hurry_time <= now:
                served.add(shard)
    # A few may share a turn with the due times ahead of them. Many would hold up those starts.
    are_many = others.total() > _DUE_TIMES_A_TURN
    chosen = []
    room, has_starts = 1.0, False
    for shard, size, are_starts, _, _ in line:
        if are_starts:
            is_taken = room > 0
            room -= size / _DUE_TIMES_A_TURN
            has_starts = True
        elif shard in served:
            is_taken = True
        elif is_taken := room > 0 and not (has_starts and are_many):
            served.add(shard)
            room -= others[shard] / _OTHER_ITEMS_A_TURN
        if not is_taken:
            room = 0
        chosen.append(is_taken)
    return chosen
