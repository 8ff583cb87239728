"""Keeps the history of the store's clock, so that a jump is still known after a restart.

A leap is a span of time that no node lived through. It may be an outage, a sleep or a wrong clock.
"""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .clocks import SETTLE_SECONDS

# How often the time is recorded while any node runs.
RECORD_SECONDS = 15.0
_LEAP_SECONDS = 60.0
_JUMP_BACK_SECONDS = 5.0
# A leap is in doubt until nodes have run for as long again, or for this long.
_MAX_DOUBT_SECONDS = 7 * 86_400.0
_MAX_LEAPS = 100
# How much of a wrong leap may have been real: the restarts around it, during which no node counted the time.
_DOWNTIME_SHARE = 0.02
# No node counts the time either while it waits to believe the jump ahead, and then the jump back.
_UNCOUNTED_SECONDS = 2 * (SETTLE_SECONDS + RECORD_SECONDS)


class Leap(NamedTuple):
    start: float
    end: float
    # For how long nodes have run since.
    lived_seconds: float = 0.0

    @property
    def seconds(self) -> float:
        return self.end - self.start


class ClockHistory(Struct, frozen=True, array_like=True):
    """What the store remembers of its clock. It is stored by position, so fields are only ever appended."""

    time: float
    # The furthest that the clock has been, unless that has been proved wrong.
    latest_time: float
    # Those that are still in doubt, oldest first.
    leaps: tuple[Leap, ...] = ()
    # Shards whose timers were set before the clock jumped back.
    shards_to_rewind: tuple[int, ...] = ()
    # Shards whose cursors were moved during a leap that proved wrong.
    shards_to_reset: tuple[int, ...] = ()


def has_jumped_back(history: ClockHistory, now: float) -> bool:
    return now < history.time - _JUMP_BACK_SECONDS


def record_time(
    history: ClockHistory | None, now: float, shard_count: int, *, undoes_jump: bool = False
) -> ClockHistory:
    """Takes in a time that a node trusts. Returns an equal history while there is nothing to write.

    `undoes_jump` says that the node has seen the clock jump ahead, and then back by just as much.
    """
    if history is None:
        return ClockHistory(now, now)
    if has_jumped_back(history, now):
        return _jump_back(history, now, tuple(range(shard_count)), undoes_jump)
    if now < history.time + RECORD_SECONDS:
        return history
    lived = now - history.time if now <= history.time + _LEAP_SECONDS else 0.0
    leaps = [leap._replace(lived_seconds=leap.lived_seconds + lived) for leap in history.leaps]
    leaps = [leap for leap in leaps if leap.lived_seconds < min(leap.seconds, _MAX_DOUBT_SECONDS)]
    if now > history.latest_time + _LEAP_SECONDS:
        leaps.append(Leap(history.latest_time, now))
    if len(leaps) > _MAX_LEAPS:
        leaps.remove(min(leaps[:-1], key=lambda leap: leap.seconds))
    return replace(history, time=now, latest_time=max(now, history.latest_time), leaps=tuple(leaps))


def _jump_back(history: ClockHistory, now: float, shards: tuple[int, ...], undoes_jump: bool) -> ClockHistory:
    """Records a jump back. Due times are repeated only if it cancels a leap, which proves the leap wrong."""
    history = replace(history, time=now, shards_to_rewind=shards)
    if not (undoes_jump or any(_cancels(leap, now) for leap in history.leaps)):
        return history
    leaps = tuple(leap._replace(end=min(leap.end, now)) for leap in history.leaps if leap.start < now)
    return replace(history, latest_time=now, leaps=leaps, shards_to_reset=shards)


def _cancels(leap: Leap, now: float) -> bool:
    """Says whether the clock is where it would have been without the leap.

    To land somewhere inside it proves nothing, since a wrong jump back after a real outage does that too.
    """
    earliest = leap.start + max(0.0, leap.lived_seconds - _LEAP_SECONDS)
    margin = leap.seconds * _DOWNTIME_SHARE + min(_UNCOUNTED_SECONDS, leap.seconds / 4)
    return earliest <= now < min(leap.end, leap.start + leap.lived_seconds + margin)


def without_shard(history: ClockHistory, shard: int) -> ClockHistory:
    """Notes that a shard has been repaired."""
    return replace(
        history,
        shards_to_rewind=tuple(other for other in history.shards_to_rewind if other != shard),
        shards_to_reset=tuple(other for other in history.shards_to_reset if other != shard),
    )


def pruning_time(history: ClockHistory | None, now: float) -> float:
    """Returns the time by which age is reckoned. A leap does not count while it is in doubt."""
    if history is None:
        return now
    return max(0.0, min(now, history.time + _LEAP_SECONDS) - sum(leap.seconds for leap in history.leaps))
