"""Keeps a shard in step with the windows: it wakes what a change affects, and says when it obeys one."""

import math

from ...messages.names import format_run_id, parent_id_of, split_key
from ...rules.runs.dispatch import may_be_published_until
from ...rules.runs.effects import Wake
from ...rules.runs.windows import is_covered
from ...rules.windows import Windows
from ...store.shard.writes import ShardWrite
from ...store.store import Store

# The windows are read at most this often, unless a message says that they have changed.
READ_SECONDS = 1.0
# Once there are windows, an idle invoker reads them this often, in case that message was lost.
SWEEP_SECONDS = 5.0
MAX_WAKES_A_TURN = 1_000
# While orders are on their way, the shard looks this often whether they have been answered.
_LOOK_SECONDS = 0.1
# A shard whose clock is behind that of the window's owner waits up to this long for the time of the put.
_MAX_CLOCK_LAG_SECONDS = 5.0


class WindowsCopy:
    """Holds the windows that all of an invoker's shards go by."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.windows: Windows | None = None
        self._read_time = -math.inf

    def wake_time(self) -> float:
        return math.inf if self.windows is None else self._read_time + SWEEP_SECONDS

    def expire(self) -> None:
        self._read_time = -math.inf

    def refresh(self, now: float) -> None:
        if not self._read_time <= now < self._read_time + READ_SECONDS:
            self.windows, self._read_time = self._store.windows.read(), now


class WindowWatch:
    """Belongs to one shard. A new one wakes everything that waits, so a crash can strand nothing."""

    def __init__(self, store: Store, shard: int, copy: WindowsCopy) -> None:
        self._store = store
        self._shard = shard
        self.copy = copy
        self._version = 0
        self._wakes: list[Wake] = []
        # When the shard began to go by the version, until it has told the store so.
        self._seen_time: float | None = None
        self._look_time = math.inf
        self._has_news = False

    def wake_time(self) -> float:
        windows = self.copy.windows
        if windows is None:
            return math.inf
        return -math.inf if self._wakes or windows.version != self._version else self._look_time

    def take_wakes(self, now: float) -> list[Wake]:
        """Returns the next wakes for the starts that a change of the windows may hold or release."""
        windows = self.copy.windows
        if windows is not None and windows.version != self._version:
            changed = {each.namespace for each in windows.revisions if each.version > self._version}
            self._wakes = [*self._find_waiting(changed), *self._wakes]
            self._version, self._seen_time, self._look_time = windows.version, now, now
        taken, self._wakes = self._wakes[:MAX_WAKES_A_TURN], self._wakes[MAX_WAKES_A_TURN:]
        return taken

    def note_version(self, write: ShardWrite, now: float) -> None:
        """Records that the shard obeys the windows, once no start that they forbid can still go out."""
        windows, seen_time = self.copy.windows, self._seen_time
        if windows is None or seen_time is None or now < self._look_time:
            return
        is_clock_behind = now < min(windows.revisions[-1].time, seen_time + _MAX_CLOCK_LAG_SECONDS)
        if is_clock_behind or self._has_orders_under_way(windows, seen_time, now):
            self._look_time = now + _LOOK_SECONDS
        else:
            write.put_window_version(self._version)
            self._seen_time, self._look_time, self._has_news = None, math.inf, True

    def take_news(self) -> bool:
        """Says, once, that the shard has recorded a new version."""
        has_news, self._has_news = self._has_news, False
        return has_news

    def _find_waiting(self, namespaces: set[str]) -> list[Wake]:
        store, shard = self._store, self._shard
        wakes = [Wake(key) for key in store.windows.keys_with_waiting_starts(shard)]
        tries = [*store.ledger.in_state(shard, "retrying"), *store.ledger.in_state(shard, "dispatching")]
        # A step waits by itself, and not in its schedule's buffer.
        tries += [
            run for run in store.ledger.in_state(shard, "deferred") if parent_id_of(format_run_id(*run))
        ]
        wakes += [Wake(run.key, format_run_id(*run)) for run in tries]
        return [wake for wake in wakes if split_key(wake.key)[0] in namespaces]

    def _has_orders_under_way(self, windows: Windows, seen_time: float, now: float) -> bool:
        """Says whether an order from before `seen_time` could still be published inside a window."""
        found = self._store.ledger.in_state(self._shard, "dispatching")
        keys = {format_run_id(*run): run.key for run in found if split_key(run.key)[0] in windows.terms}
        until: dict[str, float] = {}
        for run_id, run in self._store.ledger.load(keys).items():
            if is_covered(run) and (run.dispatch_time or 0.0) <= seen_time:
                until[keys[run_id]] = max(may_be_published_until(run), until.get(keys[run_id], 0.0))
        for key, schedule in self._store.schedules.load(k for k, time in until.items() if time > now).items():
            cover = windows.cover(split_key(key)[0], schedule.definition.labels)
            if cover and any(cover.periods(now, until[key], 1)):
                return True
        return False
