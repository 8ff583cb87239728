"""Spaces a pool's grants by its rate, and keeps their starts from piling up in a work queue."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..backoff import doubled
from .model import Grant

# While starts wait for the rate, this much of the owner's own lateness is made up for.
CATCH_UP_SECONDS = 0.1
# A work queue may hold the starts of this long. That is enough for the rate to be kept while they travel.
AHEAD_SECONDS = 0.5
# A start that is taken this long after its grant has lost its place in the spacing, and counts again.
LATE_PICKUP_SECONDS = 1.0
_FIRST_QUESTION_SECONDS = 0.05
_MAX_QUESTION_SECONDS = 2.0
_ROUNDING_SECONDS = 1e-5


def most_ahead(rate: float) -> int:
    """Returns how many granted starts may be on their way to the workers of one queue."""
    return max(1, math.floor(rate * AHEAD_SECONDS))


def first_grant_time(paced_time: float, rate: float, now: float, *, is_backlogged: bool) -> float:
    """Returns the time that the next grant counts from. A pool that was idle has saved nothing up."""
    return max(paced_time + 1 / rate, now - CATCH_UP_SECONDS if is_backlogged else now)


def grants_due(first_time: float, rate: float, now: float) -> int:
    return max(0, math.floor((now + _ROUNDING_SECONDS - first_time) * rate) + 1)


class _Queued(NamedTuple):
    grant: Grant
    seen_time: float
    is_closed: bool


class StartsAhead:
    """Holds the grants for one work queue whose starts no worker is known to have taken.

    Most workers say when they take a start. For the others, the broker is asked how long the queue is.
    """

    def __init__(self) -> None:
        self.since: dict[Grant, float] = {}
        self._queued: dict[Grant, _Queued] = {}  # those that the broker has confirmed, oldest first
        self.workers_own_queue = False
        self._asked_time = -math.inf
        self._questions = 0
        self._length: int | None = None

    def note_queued(self, grant: Grant, now: float, *, is_closed: bool) -> None:
        earlier = self._queued.get(grant)
        self._queued[grant] = _Queued(grant, earlier.seen_time if earlier else now, is_closed)

    def remove(self, grant: Grant) -> float:
        """Forgets a grant, and returns since when it was ahead."""
        self._queued.pop(grant, None)
        self._questions = 0
        return self.since.pop(grant)

    def question_time(self) -> float:
        """Returns when to ask the broker, which is less often the longer the queue stands still."""
        oldest = next(iter(self._queued.values()), None)
        if oldest is None:
            return math.inf
        seconds = doubled(_FIRST_QUESTION_SECONDS, self._questions, _MAX_QUESTION_SECONDS)
        return max(oldest.seen_time + _FIRST_QUESTION_SECONDS, self._asked_time + seconds)

    def note_question(self, now: float) -> None:
        self._asked_time, self._questions = now, self._questions + 1

    def shown_taken(self, asked_time: float, length: int) -> Iterable[_Queued]:
        """Returns those that must have left the queue, given its length.

        Others' starts may keep a queue long for ever. Nothing more will be heard of a closed run, so as many
        of those are taken to have left as the queue has shrunk by.
        """
        queued = [each for each in self._queued.values() if each.seen_time <= asked_time]
        gone = max(0, len(queued) - length)
        shrunk_by, self._length = max(0, (self._length or 0) - length - gone), length
        return queued[:gone] + [each for each in queued[gone:] if each.is_closed][:shrunk_by]
