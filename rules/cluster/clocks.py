"""Decides whether a node may trust the time, by its own clock, the store's, and one that never jumps.

A clock is known by its offset from that steady one. That changes only when the clock jumps or drifts.
"""

from typing import NamedTuple

from ...messages.amounts import format_duration

# The most that a clock may jump unremarked, and by default the most that two may differ.
TOLERANCE_SECONDS = 2.0
# How long a jump of the store's clock must last to be believed. A shorter jump need only last its own length.
SETTLE_SECONDS = 60.0
# Clocks that have disagreed must come this far inside the limit, so that a node does not come and go.
_MARGIN_SECONDS = 0.5
# SQLite tells the time in whole milliseconds.
_RESOLUTION_SECONDS = 0.002


class Reading(NamedTuple):
    """Both clocks, read in this order between two readings of the steady clock."""

    began: float
    store_time: float
    wall_time: float
    ended: float
    # How far apart they may be.
    max_skew_seconds: float = TOLERANCE_SECONDS


class ClockState(NamedTuple):
    wall_offset: float
    store_offset: float
    # When the store's clock last jumped, by the steady clock.
    jump_time: float
    # The store's offset that is believed, and the one that was believed before it.
    settled_offset: float
    former_offset: float
    # What the node's actors go by: never ahead of either clock, and never following an unchecked jump.
    acting_offset: float
    # Why the node may hold no shard and stamp no event.
    fault: str | None = None

    @property
    def skew_seconds(self) -> float:
        """How far the node's clock is ahead of the store's."""
        return self.wall_offset - self.store_offset

    @property
    def is_as_before(self) -> bool:
        """Whether the store's clock is where it was before the last jump that was believed."""
        return abs(self.store_offset - self.former_offset) <= TOLERANCE_SECONDS


def judge_clocks(before: ClockState | None, reading: Reading) -> ClockState:
    """Takes in one reading. A slow reading proves little, so it changes only what it contradicts."""
    if before is None:
        wall = reading.wall_time - reading.ended
        store = _nearest_offset(wall, reading.store_time, reading, _RESOLUTION_SECONDS)
        before = ClockState(wall, store, reading.ended, store, store, store)
    state = _follow_store(before, reading)._replace(
        wall_offset=_nearest_offset(before.wall_offset, reading.wall_time, reading)
    )
    fault = _fault(state, reading)
    if fault is None:
        return state._replace(fault=None, acting_offset=min(state.wall_offset, state.store_offset))
    return state._replace(fault=fault, acting_offset=min(state.acting_offset, state.settled_offset))


def _nearest_offset(expected: float, time: float, reading: Reading, resolution_seconds: float = 0.0) -> float:
    highest = time - reading.began
    return highest if expected > highest + resolution_seconds else max(expected, time - reading.ended)


def _follow_store(state: ClockState, reading: Reading) -> ClockState:
    offset = _nearest_offset(state.store_offset, reading.store_time, reading, _RESOLUTION_SECONDS)
    if abs(offset - state.store_offset) > TOLERANCE_SECONDS:
        state = state._replace(jump_time=reading.ended)
    state = state._replace(store_offset=offset)
    if abs(offset - state.settled_offset) <= TOLERANCE_SECONDS:
        return state._replace(settled_offset=offset)
    if reading.ended < _settle_time(state):
        return state
    former_offset = offset if state.is_as_before else state.settled_offset
    return state._replace(settled_offset=offset, former_offset=former_offset)


def _settle_time(state: ClockState) -> float:
    # Even a clock that has only come back must wait, since shards are repaired when they are next taken.
    longest = TOLERANCE_SECONDS if state.is_as_before else SETTLE_SECONDS
    return state.jump_time + min(abs(state.store_offset - state.settled_offset), longest)


def _fault(state: ClockState, reading: Reading) -> str | None:
    skew, jump = state.skew_seconds, state.store_offset - state.settled_offset
    if abs(skew) > reading.max_skew_seconds - (_MARGIN_SECONDS if state.fault else 0.0):
        side = "ahead of" if skew > 0 else "behind"
        return f"the node's clock is {format_duration(abs(skew))} {side} the store's"
    if jump:
        side, wait = "ahead" if jump > 0 else "back", _settle_time(state) - reading.ended
        jumped = f"the clock jumped {format_duration(abs(jump))} {side}"
        return f"{jumped}; it is believed if it stays for {format_duration(wait)} more"
    return None
