"""Takes starts from the work queues, no faster than the worker can run them.

A start is acknowledged once it is claimed, and the broker then sends another, so prefetch alone would leave
starts waiting behind long jobs while other workers idle. A worker that stays full therefore gives back what
it holds and unsubscribes. When it has room again, it asks for as many starts as it can claim.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

from ...broker.topology import work_queue
from ...broker.transport import Delivery, NotFound, Session, Subscription, acknowledge
from ...messages.starts import Start
from ..connection import POLL_SECONDS, log
from ..loops import wait_to_wake
from .slots import Slots

_HOLD_SECONDS = 0.5
_MAX_PREFETCH = 1_000
_PLENTY = 32
_LONGEST_ACKNOWLEDGE_SECONDS = 0.025
_PUBLISHING_SECONDS = 0.001


class Consumer:
    def __init__(
        self,
        queues: Sequence[str],
        read: Callable[[Delivery], Start | None],
        slots: Slots,
        admit: Callable[[Start, Delivery], bool],
    ) -> None:
        self._queues = deque(queues)
        self._read = read
        self._slots = slots
        self._admit = admit
        self._waiting: deque[tuple[float, Start, Delivery]] = deque()
        self._settled: list[Delivery] = []
        self._acknowledging: asyncio.TimerHandle | None = None
        self._unsettled: Counter[Subscription] = Counter()
        self._subscriptions: dict[str, Subscription] = {}
        self._paused: list[Subscription] = []
        self._prefetch = 0
        self._found: set[str] = set()
        self._next_look_time: dict[str, float] = {}
        self._last_admit_time = 0.0
        self._closed = self._has_new_queues = self._has_free_slots = False
        self._changed = asyncio.Event()
        self.has_subscribed = False

    async def consume(self, session: Session) -> None:
        """Runs until it is cancelled. The broker takes back what is unacknowledged when the session ends."""
        try:
            while True:
                await self._adjust(session)
                await wait_to_wake(self._changed, _HOLD_SECONDS / 2)
        finally:
            for held in (self._waiting, self._unsettled, self._subscriptions, self._paused, self._found):
                held.clear()

    def settle(self, deliveries: Sequence[Delivery]) -> None:
        """Acknowledges the deliveries, together with all others that are settled in this pass of the loop.

        With plenty of starts at hand it waits for the next claims to leave, which reading more would delay.
        """
        if not self._settled:
            has_plenty = len(self._waiting) >= _PLENTY and not self._closed
            self._acknowledge_in(_LONGEST_ACKNOWLEDGE_SECONDS if has_plenty else 0.0)
        self._settled += deliveries

    def claims_leaving(self) -> None:
        if self._settled:
            self._acknowledge_in(_PUBLISHING_SECONDS)

    def put_back(self, starts: Sequence[tuple[Start, Delivery]]) -> None:
        """Has admitted starts wait again."""
        for start, delivery in starts:
            if delivery.subscription in self._unsettled:
                self._waiting.append((time.monotonic(), start, delivery))

    def _acknowledge_in(self, seconds: float) -> None:
        if self._acknowledging:
            self._acknowledging.cancel()
        self._acknowledging = asyncio.get_running_loop().call_later(seconds, self._acknowledge)

    def _acknowledge(self) -> None:
        deliveries, self._settled = self._settled, []
        acknowledge(deliveries)
        for delivery in deliveries:
            if delivery.subscription in self._unsettled:
                self._unsettled[delivery.subscription] -= 1
        if self._paused:
            self._changed.set()

    def slot_freed(self) -> None:
        """Admits more starts, once for all the slots that are freed in this pass of the loop."""
        if not self._has_free_slots:
            self._has_free_slots = True
            asyncio.get_running_loop().call_soon(self._use_free_slots)

    def _use_free_slots(self) -> None:
        self._has_free_slots = False
        if not self._subscriptions or self._wanted() >= 2 * self._prefetch:
            self._changed.set()
        self._admit_waiting()

    def set_queues(self, queues: Sequence[str]) -> None:
        """Subscribes afresh if these are other queues, and gives back the starts that it only holds."""
        if set(queues) != set(self._queues):
            self._queues, self._has_new_queues = deque(queues), True
            self._changed.set()

    def close(self) -> None:
        """Takes nothing more. Starts that are being claimed can still be settled."""
        self._closed = True
        self._acknowledge()
        self._changed.set()

    def _receive(self, delivery: Delivery) -> None:
        self._unsettled[delivery.subscription] += 1
        if start := self._read(delivery):
            self._waiting.append((time.monotonic(), start, delivery))
            if len(self._waiting) == 1:
                self._admit_waiting()
        else:
            self.settle([delivery])

    def _admit_waiting(self) -> None:
        while self._waiting and not self._closed and self._admit(*self._waiting[0][1:]):
            self._last_admit_time = time.monotonic()
            self._waiting.popleft()

    def _wanted(self) -> int:
        return min(self._slots.prefetch(), _MAX_PREFETCH)

    async def _adjust(self, session: Session) -> None:
        self._admit_waiting()
        room, wanted = self._slots.room(), self._wanted()
        if self._closed or self._has_new_queues or ((self._waiting or not room) and self._is_stalled()):
            self._has_new_queues = False
            await self._pause()
            while self._waiting:
                self._unsettled[self._waiting.popleft()[2].subscription] -= 1
        elif room or (wanted and self._subscriptions):
            if wanted >= 2 * self._prefetch:
                await self._pause()
            if not self._subscriptions:
                self._prefetch = wanted
            await self._subscribe(session)
        for subscription in [paused for paused in self._paused if not self._unsettled[paused]]:
            self._paused.remove(subscription)
            await subscription.close()
            del self._unsettled[subscription]

    def _is_stalled(self) -> bool:
        since = min(self._last_admit_time, self._waiting[0][0]) if self._waiting else self._last_admit_time
        return time.monotonic() - since > _HOLD_SECONDS

    async def _pause(self) -> None:
        if self._subscriptions:
            # The queue that is subscribed to first fills the free slots, so they rotate.
            self._queues.rotate()
        while self._subscriptions:
            _, subscription = self._subscriptions.popitem()
            await subscription.pause()
            self._paused.append(subscription)

    async def _subscribe(self, session: Session) -> None:
        for queue in self._queues:
            if queue in self._subscriptions or time.monotonic() < self._next_look_time.get(queue, 0.0):
                continue
            try:
                subscription = await session.subscribe(work_queue(queue), self._receive, self._prefetch)
            except NotFound:
                if queue not in self._next_look_time:
                    log.warning("waiting for the queue %s, which appears when a schedule names it", queue)
                self._next_look_time[queue] = time.monotonic() + POLL_SECONDS
                continue
            self._subscriptions[queue] = subscription
            self.has_subscribed = True
            self._next_look_time.pop(queue, None)
            if queue not in self._found:
                log.info("taking starts from the queue %s", queue)
                self._found.add(queue)
