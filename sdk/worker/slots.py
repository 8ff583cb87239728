"""Decides which starts a worker claims, and when each begins or is handed back.

A slot that waited for each claim's answer would be idle most of the time while tasks are short. So the worker
also claims the starts that it expects to begin within a moment, and hands back those that then cannot.
"""

import asyncio
import math
import time
from collections.abc import Callable

from ...messages.starts import Start
from .run import Run

# A crash loses the tries that were claimed and had not begun, so they are few.
MAX_AHEAD = 128
# It claims as many ahead as its slots get through in the first time, up to a number that is usually enough.
# It claims more only if they get through those in the second, which is less than a claim's round trip.
_AHEAD_SECONDS = 0.08
_USUAL_AHEAD = 64
_MORE_AHEAD_SECONDS = 0.015
# It does so only for tasks that took less than this last time, and only as long after such a try has ended.
_SHORT_SECONDS = 0.1
_HOLD_SECONDS = 0.25
# After a node has granted a claim ahead as an ordinary one, it claims none ahead for this long.
_OLD_NODE_SECONDS = 60.0
# Events wait this long for the short tasks that have just begun, so as to go in one list with theirs.
_LAST_ROUND_SECONDS = 0.003
# An idle worker's claim of a due time waits this long for the other starts of its instant. RabbitMQ often
# delivers the first alone, and the rest would then wait behind a commit for that one.
_SAME_INSTANT_SECONDS = 0.001
_WEIGHT_OF_NEWEST = 0.1
_PREFETCH_FACTOR = 3


class Slots:
    def __init__(self, concurrency: int, max_ahead: int, perform: Callable[[Run], None]) -> None:
        self._concurrency = concurrency
        self._max_ahead = max_ahead
        self._perform = perform
        # Running, or claimed with a slot set aside.
        self._occupants: set[Run] = set()
        self._about_to_end: set[Run] = set()  # those that are running a short task
        self._ahead: set[Run] = set()
        # Those of them that are granted, oldest first, each with the time at which it is handed back.
        self._held: dict[Run, float] = {}
        # Those that were granted as ordinary claims, and so wait for a slot however long that takes.
        self._kept: dict[Run, None] = {}
        self._handing_back: set[Run] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._short_tasks: set[str] = set()  # their latest try was short
        self._mean_seconds = _AHEAD_SECONDS
        self._allowed_ahead = 0
        self._allowed_until = self._suspended_until = self._last_begin_time = self._same_instant_until = 0.0
        self._is_closed = self._is_filling = False

    @property
    def in_use(self) -> int:
        return len(self._occupants)

    def room(self) -> int:
        """Returns how many more starts it would claim, if all were of short tasks."""
        return max(0, self._free() + self._most_ahead())

    def prefetch(self) -> int:
        """Returns how many starts to have at hand, so that none has to be waited for when there is room."""
        return max(0, self._free()) + _PREFETCH_FACTOR * self._most_ahead()

    def gather_seconds(self, claims: int) -> float:
        """Returns how long so many claims can wait for more, since slots or starts are about to come."""
        if 2 * claims >= self._concurrency + self._allowed_ahead:
            return 0.0
        if self._held:
            return math.inf
        if self._about_to_end:
            return self._last_begin_time + _LAST_ROUND_SECONDS - time.monotonic()
        return self._same_instant_until - time.monotonic() if self._free() > 0 else 0.0

    def has_room(self, start: Start) -> bool:
        return self._free() > 0 or (start.claim_ahead and start.task in self._short_tasks and self.room() > 0)

    def is_handing_back(self, run: Run) -> bool:
        return run in self._handing_back

    def claim(self, run: Run) -> None:
        if not (self._occupants or run.start.manual or run.start.step_name):
            self._same_instant_until = time.monotonic() + _SAME_INSTANT_SECONDS
        is_ahead = self._free() <= 0
        (self._ahead if is_ahead else self._occupants).add(run)
        run.claim(ahead=is_ahead)

    def on_granted(self, run: Run) -> None:
        if run in self._occupants:
            self._begin_in_slot(run)
        elif not run.is_ahead:
            self._kept[run] = None
            self._suspended_until = time.monotonic() + _OLD_NODE_SECONDS
            self._fill()
        elif self._is_closed:
            self._hand_back(run)
        else:
            self._held[run] = time.monotonic() + _HOLD_SECONDS
            if not self._timer or len(self._occupants) < self._concurrency:
                self._fill()

    def on_ended(self, run: Run) -> None:
        if run in self._occupants:
            self._occupants.remove(run)
            self._about_to_end.discard(run)
        else:
            self._ahead.discard(run)
            self._handing_back.discard(run)
            self._held.pop(run, None)
            self._kept.pop(run, None)
        if run.task_seconds is not None:
            self._note_duration(run.start.task, run.task_seconds)
        self._fill()

    def close(self) -> None:
        """Hands back what it holds, and from now on whatever is granted ahead."""
        self._is_closed = True
        for run in list(self._held):
            self._hand_back(run)

    def _most_ahead(self) -> int:
        return self._allowed_ahead if self._suspended_until <= time.monotonic() < self._allowed_until else 0

    def _free(self) -> int:
        return self._concurrency - len(self._occupants) - len(self._ahead)

    def _note_duration(self, task: str, seconds: float) -> None:
        if seconds < _SHORT_SECONDS:
            self._short_tasks.add(task)
            self._allowed_until = time.monotonic() + _SHORT_SECONDS
        else:
            self._short_tasks.discard(task)
        self._mean_seconds += _WEIGHT_OF_NEWEST * (min(seconds, _HOLD_SECONDS) - self._mean_seconds)
        rate = self._concurrency / max(self._mean_seconds, 1e-6)
        expected = max(min(rate * _AHEAD_SECONDS, _USUAL_AHEAD), rate * _MORE_AHEAD_SECONDS)
        self._allowed_ahead = min(self._max_ahead, int(expected))

    def _fill(self) -> None:
        """Begins held starts in the free slots, and hands back those that have waited too long."""
        if self._is_filling:
            return  # a run that was told to stop ends as it is performed
        self._is_filling = True
        try:
            while self._kept and len(self._occupants) < self._concurrency:
                self._begin(next(iter(self._kept)))
            while self._held and not (self._timer and len(self._occupants) >= self._concurrency):
                run = next(iter(self._held))
                if (seconds := self._held[run] - time.monotonic()) <= 0:
                    self._hand_back(run)
                elif len(self._occupants) < self._concurrency:
                    self._begin(run)
                else:
                    self._timer = asyncio.get_running_loop().call_later(seconds, self._wake)
        finally:
            self._is_filling = False

    def _begin(self, run: Run) -> None:
        self._held.pop(run, None)
        self._kept.pop(run, None)
        self._ahead.remove(run)
        self._occupants.add(run)
        self._begin_in_slot(run)

    def _begin_in_slot(self, run: Run) -> None:
        if run.start.task in self._short_tasks:
            self._about_to_end.add(run)
            self._last_begin_time = time.monotonic()
        self._perform(run)

    def _wake(self) -> None:
        self._timer = None
        self._fill()

    def _hand_back(self, run: Run) -> None:
        # The slots are slower than they were, so it claims ahead again only once tries prove short.
        self._allowed_ahead, self._mean_seconds = 0, _HOLD_SECONDS
        self._held.pop(run, None)
        self._ahead.remove(run)
        self._handing_back.add(run)
        run.hand_back()
