"""Puts off long lists of completions while a worker is claiming its way through a burst.

Its slots wait for each grant, and nobody waits for those lists. Read later and together, they also cost less.
"""

import math

from .invoker import timing
from .runtime.ingress import PendingRequest

# The claims of a pool or a narrow pipeline stop sooner than this, since they wait for completions.
_CLAIMS_OF_A_BURST = 200
# The lists stay unacknowledged, and must leave room for claims and markers in the queue's prefetch.
MAX_LISTS = 500
_MAX_BYTES = 4 * 1024 * 1024


class PutOffEvents:
    def __init__(self) -> None:
        self._lists: list[tuple[PendingRequest, float]] = []  # each with the time at which it came
        self._bytes = 0
        self._claims = 0  # in lists that have followed each other without a gap
        self._unanswered: set[str] = set()
        self._answer_time = -math.inf

    def note_claims(self, name: str, count: int, now: float) -> None:
        """Notes that the request with this name holds so many claims."""
        if count >= timing.LONG_LIST_ITEMS:
            self._claims = count + (self._claims if self._are_claims_coming(now) else 0)
            self._unanswered.add(name)

    def note_answer(self, name: str, now: float) -> None:
        if name in self._unanswered:
            self._unanswered.remove(name)
            self._answer_time = now

    def put_off(self, pending: PendingRequest, now: float) -> bool:
        """Keeps a request if it can wait, and says whether it did."""
        if pending.delivery.reply_to or len(pending.items) < timing.LONG_LIST_ITEMS:
            return False
        if not self._unanswered:
            self._answer_time = -math.inf  # no claims came ahead of this list, so they have run out
        if self._claims < _CLAIMS_OF_A_BURST or not self._unanswered:
            return False
        self._lists.append((pending, now))
        self._bytes += len(pending.delivery.body)
        return True

    def wake_time(self) -> float:
        if not self._lists:
            return math.inf
        last_time = self._lists[0][1] + timing.MAX_PUT_OFF_SECONDS
        return (
            last_time if self._unanswered else min(last_time, self._answer_time + timing.CLAIMS_GAP_SECONDS)
        )

    def is_due(self, now: float) -> bool:
        """Says whether the lists can wait no longer, which includes a clock that has jumped back."""
        if len(self._lists) >= MAX_LISTS or self._bytes >= _MAX_BYTES:
            return True
        return bool(self._lists) and not self._lists[-1][1] <= now < self.wake_time()

    def take(self) -> list[tuple[PendingRequest, float]]:
        lists, self._lists, self._bytes = self._lists, [], 0
        return lists

    def _are_claims_coming(self, now: float) -> bool:
        return bool(self._unanswered) or 0 <= now - self._answer_time < timing.CLAIMS_GAP_SECONDS
