"""Puts off a worker's long lists of completions while it is claiming its way through a burst.

Its slots wait for each grant, and the completions can wait. Read later and together, they also cost less.
"""

import math
from itertools import accumulate, takewhile

from .invoker import timing
from .runtime.ingress import PendingRequest

# The claims of a small pool or a narrow pipeline stop sooner than this, since they wait for completions.
_CLAIMS_OF_A_BURST = 200
# The lists stay unacknowledged, and must leave room for claims and markers in the queue's prefetch.
MAX_LISTS = 500
_MAX_BYTES = 4 * 1024 * 1024
# They go on in parts, so that the claims of a worker that had only paused do not wait behind them all.
EVENTS_A_PART = 500

# A request, and when it came.
Received = tuple[PendingRequest, float]


class _Burst:
    """One worker's long lists of claims, which have followed each other without a gap."""

    def __init__(self) -> None:
        self.claims = 0
        self.unanswered: set[str] = set()  # the names of their requests
        self.answer_time = self.next_part_time = -math.inf
        self.lists: list[Received] = []

    def wake_time(self) -> float:
        last_time = self.lists[0][1] + timing.MAX_PUT_OFF_SECONDS if self.lists else math.inf
        gap_time = max(self.answer_time + timing.CLAIMS_GAP_SECONDS, self.next_part_time)
        return last_time if self.unanswered else min(last_time, gap_time)

    def has_clock_jumped_back(self, now: float) -> bool:
        return now < max(self.answer_time, self.lists[-1][1] if self.lists else now)

    def part_length(self) -> int:
        """Returns how many of the oldest lists make up the next part."""
        totals = accumulate(len(pending.items) for pending, _ in self.lists)
        return 1 + sum(1 for _ in takewhile(lambda total: total < EVENTS_A_PART, totals))


class PutOffEvents:
    def __init__(self) -> None:
        self._bursts: dict[str | None, _Burst] = {}  # by worker
        self._count = self._bytes = 0

    def note_claims(self, request: str, worker: str | None, count: int) -> None:
        if count >= timing.LONG_LIST_ITEMS:
            burst = self._bursts.setdefault(worker, _Burst())
            burst.claims += count
            burst.unanswered.add(request)

    def note_answer(self, request: str, worker: str | None, now: float) -> None:
        if (burst := self._bursts.get(worker)) and request in burst.unanswered:
            burst.unanswered.remove(request)
            burst.answer_time = now

    def put_off(self, pending: PendingRequest, now: float) -> bool:
        """Keeps a request if it can wait, and says whether it did."""
        if pending.delivery.reply_to or len(pending.items) < timing.LONG_LIST_ITEMS:
            return False
        if (burst := self._bursts.get(_worker_of(pending.items[0]))) is None:
            return False
        if not burst.unanswered:
            burst.answer_time = -math.inf  # no claims came ahead of this list, so they have run out
        if burst.claims < _CLAIMS_OF_A_BURST or not burst.unanswered:
            return False
        burst.lists.append((pending, now))
        self._count += 1
        self._bytes += len(pending.delivery.body)
        return True

    def wake_time(self) -> float:
        return min((burst.wake_time() for burst in self._bursts.values()), default=math.inf)

    def take_due(self, now: float) -> list[Received]:
        """Removes and returns the lists that can wait no longer."""
        if self._count >= MAX_LISTS or self._bytes >= _MAX_BYTES:
            return self.take_all()
        taken: list[Received] = []
        for worker, burst in list(self._bursts.items()):
            if burst.has_clock_jumped_back(now):
                taken += self._take(burst)
                burst.next_part_time = now
            elif burst.wake_time() <= now:
                taken += self._take(burst, burst.part_length())
                burst.next_part_time = now + timing.PART_GAP_SECONDS
            else:
                continue
            if not (burst.unanswered or burst.lists):
                del self._bursts[worker]
        return taken

    def take_all(self) -> list[Received]:
        return [each for burst in self._bursts.values() for each in self._take(burst)]

    def _take(self, burst: _Burst, count: int | None = None) -> list[Received]:
        lists = burst.lists[:count]
        del burst.lists[:count]
        self._count -= len(lists)
        self._bytes -= sum(len(pending.delivery.body) for pending, _ in lists)
        return lists


def _worker_of(unchecked_event: object) -> str | None:
    worker = unchecked_event.get("worker") if isinstance(unchecked_event, dict) else None
    return worker if isinstance(worker, str) else None
