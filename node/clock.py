"""Keeps the time that a node goes by, checked against the store's clock."""

import math
import sys
import time
from collections.abc import Callable

from ..rules.cluster.clock_history import RECORD_SECONDS, ClockHistory, has_jumped_back, record_time
from ..rules.cluster.clocks import TOLERANCE_SECONDS, ClockState, Reading, judge_clocks
from ..store.store import Store

_LOOK_SECONDS = RECORD_SECONDS / 3
# Unlike `time.monotonic`, these go on while the machine sleeps, so that waking is no jump.
if sys.platform == "linux":
    _STEADY_CLOCK = time.CLOCK_BOOTTIME
else:
    _STEADY_CLOCK = time.CLOCK_MONOTONIC


def _steady_time() -> float:
    return time.clock_gettime(_STEADY_CLOCK)


class NodeClock:
    """Tells the time to any thread. Only `check` blocks on the store."""

    def __init__(
        self,
        store: Store,
        lease_seconds: float,
        wall_clock: Callable[[], float] = time.time,
        steady_clock: Callable[[], float] = _steady_time,
        max_skew_seconds: float = TOLERANCE_SECONDS,
    ) -> None:
        self._max_skew_seconds = max_skew_seconds
        self._store = store
        self._lease_seconds = lease_seconds
        self._wall_clock = wall_clock
        self._steady_clock = steady_clock
        self._state: ClockState | None = None
        self._recorded_time = -math.inf

    @property
    def fault(self) -> str | None:
        return self._state.fault if self._state else None

    @property
    def skew_seconds(self) -> float:
        return self._state.skew_seconds if self._state else 0.0

    def now(self) -> float:
        """Returns the time for the actors. It follows a jump only once `check` has accepted it."""
        state = self._state
        return self._steady_clock() + state.acting_offset if state else self._wall_clock()

    def check(self) -> str | None:
        """Compares the clocks, and returns why the node must stand by, if it must."""
        reading = Reading(
            self._steady_clock(),
            self._store.leases.clock(),
            self._wall_clock(),
            self._steady_clock(),
            self._max_skew_seconds,
        )
        state = judge_clocks(self._state, reading)
        is_recorded = -TOLERANCE_SECONDS < reading.store_time - self._recorded_time < _LOOK_SECONDS
        # Before the state changes, so that nothing acts on a leap that the store does not know of.
        if not (state.fault or is_recorded):
            self._store.leases.clocks.change_history(lambda history: self._record(history, state))
            self._recorded_time = reading.store_time
        self._state = state
        return state.fault

    def _record(self, history: ClockHistory | None, state: ClockState) -> ClockHistory:
        now = self._steady_clock() + state.store_offset
        if history and has_jumped_back(history, now):
            # A node that died before the jump would seem alive until the clock had caught up.
            self._store.leases.end_those_past(now + self._lease_seconds + TOLERANCE_SECONDS)
        undoes_jump = state.is_as_before and now < self._recorded_time
        return record_time(history, now, self._store.shard_count, undoes_jump=undoes_jump)
