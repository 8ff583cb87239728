"""Feeds one actor its turns, carries out their effects, and restarts it from the store when it fails."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import pykka
import structlog

from ...broker.transport import Delivery
from ...rules.backoff import doubled
from ...store.database import StoreError
from ...store.shard.writes import Fence
from ..metrics import Metrics
from . import envelopes
from .handler import Arrival, Confirmed, Deposed, Effect, Handler, Send, ShardGained, ShardLost
from .inbox import Inbox
from .publisher import Publisher

log = structlog.get_logger()

_MAX_TURN_BYTES = 128 * 1024
_FAR_TIMER_SECONDS = 0.25
_LONG_TURN_FACTOR = 4
_TICK_SECONDS = 1.0
# A start's confirm lets its claim pass in the first time, and waits for a short task's end until the second.
_EARLIEST_SOON_SECONDS = 0.01
_LATEST_SOON_SECONDS = 0.03
# A longer gap between two ticks means that the process was frozen, or that the clock jumped.
_BREAK_SECONDS = 5.0
_MAX_RESTART_PAUSE_SECONDS = 2.0


def max_turn_bytes(role: str, seconds_to_timer: float) -> int:
    """Returns how much one turn takes. An invoker with no timer near takes more, so puts share a commit."""
    is_long = role == "invoker" and seconds_to_timer > _FAR_TIMER_SECONDS
    return _MAX_TURN_BYTES * (_LONG_TURN_FACTOR if is_long else 1)


class TurnOutcome(NamedTuple):
    effects: list[Effect]
    wake_time: float


class Turn(NamedTuple):
    arrivals: Sequence[Arrival]
    # Not pykka's own future, which cannot be awaited without blocking the event loop.
    outcome: Future[TurnOutcome]
    # The handler is told no earlier time than this.
    time: float = -math.inf


class HandlerActor(pykka.ThreadingActor):
    """Runs a handler's turns on a thread of its own."""

    # A thread stuck in a store that hangs must not keep the process from ending.
    use_daemon_thread = True

    def __init__(self, handler: Handler, clock: Callable[[], float]) -> None:
        super().__init__()
        self._handler = handler
        self._clock = clock

    def on_receive(self, message: Turn) -> None:
        if not message.outcome.set_running_or_notify_cancel():
            return
        try:
            effects = self._handler.take_turn(message.arrivals, max(self._clock(), message.time))
            message.outcome.set_result(TurnOutcome(effects, self._handler.wake_time()))
        except BaseException as error:
            # Its memory may be ahead of the store, so it ends here. Left to pykka, a BaseException
            # would end every actor in the process.
            self.stop()
            message.outcome.set_exception(
                error if isinstance(error, Exception) else RuntimeError(repr(error))
            )


class Supervisor:
    """Keeps an actor's deliveries while it restarts, as returning them would use up their delivery limit."""

    def __init__(
        self,
        role: str,
        make_handler: Callable[[], Handler],
        publisher: Publisher,
        metrics: Metrics,
        on_deposed: Callable[[Fence], None],
        head_start_seconds: float = 0.0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """Makes a supervisor. A turn that only a timer calls for begins `head_start_seconds` early.

        The turn runs as of the timer's time. Its effects wait for that time, and so does all that arrives
        meanwhile. So nobody is answered before the time only to find that the answer did not count.
        """
        self.role = role
        self._clock = clock
        self._head_start_seconds = head_start_seconds
        self._last_failure: tuple[float, str | None] = (0.0, None)
        self._turn_began: float | None = None
        self._make_handler = make_handler
        self._publisher = publisher
        self._metrics = metrics
        self._on_deposed = on_deposed
        self._inbox = Inbox()
        self._has_messages = asyncio.Event()
        self._soon: list[Arrival] = []
        self._soon_time = 0.0
        self._soon_timer: asyncio.TimerHandle | None = None
        self._fences: dict[int, Fence] = {}
        # Given to the handler and not yet acknowledged by it, in order.
        self._held: dict[Delivery, None] = {}
        # After a fault, this many deliveries get a turn each, to find the one that causes it.
        self._suspects = 0
        self._accused: Delivery | None = None
        self._recent_failures = 0
        self._tick_time = self._clock()
        self._life = 0
        self._turn_waiters: list[asyncio.Future[None]] = []
        metrics.inbox_depth.labels(role).set_function(lambda: len(self._inbox))
        metrics.actor_restarts.labels(role)

    def receive(self, arrival: Arrival) -> None:
        if self._soon and asyncio.get_running_loop().time() >= self._soon_time:
            self._receive_waiting()
        self._inbox.append(arrival)
        self._has_messages.set()

    def receive_soon(self, arrival: Arrival) -> None:
        """Does as `receive` in a moment, together with another arrival if one comes in time."""
        if not self._soon:
            loop = asyncio.get_running_loop()
            self._soon_time = loop.time() + _EARLIEST_SOON_SECONDS
            self._soon_timer = loop.call_later(_LATEST_SOON_SECONDS, self._receive_waiting)
        self._soon.append(arrival)

    def _receive_waiting(self) -> None:
        if self._soon_timer:
            self._soon_timer.cancel()
        arrivals, self._soon = self._soon, []
        for arrival in arrivals:
            self.receive(arrival)

    def gain(self, fence: Fence) -> None:
        self._fences[fence.shard] = fence
        self.receive(ShardGained(fence))

    def lose(self, lost: ShardLost) -> None:
        self._fences.pop(lost.shard, None)
        self.receive(lost)

    def forget(self, queues: Collection[str]) -> None:
        """Drops what came from these queues. Their subscriptions have closed, so it will come again."""
        self._held = {delivery: None for delivery in self._held if delivery.queue not in queues}
        self._inbox.remove(lambda each: isinstance(each, Delivery) and each.queue in queues)

    async def caught_up(self) -> None:
        """Waits until all that has arrived so far has had its turn."""
        waiter = asyncio.get_running_loop().create_future()
        self._inbox.append(waiter)
        self._has_messages.set()
        await waiter

    @property
    def recent_failure(self) -> str | None:
        if (began := self._turn_began) and (seconds := time.monotonic() - began) > _BREAK_SECONDS:
            return f"its turn has taken {seconds:.0f} s so far; the store may be slow or locked"
        time_of_failure, error = self._last_failure
        is_recent = time.monotonic() < time_of_failure + 1.5 * _MAX_RESTART_PAUSE_SECONDS
        return error if is_recent else None

    async def run(self) -> None:
        """Runs the actor, and restarts it after each failure, until cancelled."""
        while True:
            with suppress(Exception):
                await self._live()
            await asyncio.sleep(doubled(0.02, self._recent_failures, _MAX_RESTART_PAUSE_SECONDS))

    async def _live(self) -> None:
        actor = HandlerActor.start(self._make_handler(), self._clock)
        arrivals: list[Arrival] = [ShardGained(fence) for fence in self._fences.values()]
        born = self._tick_time = self._clock()
        turn_time = -math.inf
        try:
            while True:
                outcome = await self._take_turn(actor, arrivals, turn_time)
                # A longer wait would mean that the clock has jumped back.
                while 0 < (seconds := turn_time - self._clock()) <= 2 * self._head_start_seconds:
                    await asyncio.sleep(seconds)
                self._carry_out(outcome)
                while self._turn_waiters:
                    if not (waiter := self._turn_waiters.pop()).done():
                        waiter.set_result(None)
                arrivals = await self._next_arrivals(outcome.wake_time - self._head_start_seconds)
                is_early = not arrivals and outcome.wake_time - self._head_start_seconds <= self._tick_time
                turn_time = outcome.wake_time if is_early else -math.inf
        except Exception as error:
            self._recent_failures = self._recent_failures + 1 if self._clock() - born < _BREAK_SECONDS else 0
            self._after_failure(error, arrivals)
            raise
        finally:
            actor.stop(block=False)

    async def _take_turn(
        self, actor: pykka.ActorRef[HandlerActor], arrivals: list[Arrival], turn_time: float
    ) -> TurnOutcome:
        outcome: Future[TurnOutcome] = Future()
        actor.tell(Turn(arrivals, outcome, turn_time))
        self._turn_began = time.monotonic()
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            self._turn_began = None

    async def _next_arrivals(self, wake_time: float) -> list[Arrival]:
        """Waits for an arrival or for `wake_time`, and returns as much as one turn should take."""
        arrivals: list[Arrival] = []
        while True:
            now = self._clock()
            if abs(now - self._tick_time) > _BREAK_SECONDS:
                arrivals += [ShardGained(fence) for fence in self._fences.values()]
            self._tick_time = now
            if arrivals or self._inbox or wake_time <= now:
                break
            self._has_messages.clear()
            timer = asyncio.get_running_loop().call_later(
                min(wake_time - now, _TICK_SECONDS), self._has_messages.set
            )
            try:
                await self._has_messages.wait()
            finally:
                timer.cancel()

        size, max_bytes = 0, max_turn_bytes(self.role, wake_time - now)
        while self._inbox and size < max_bytes:
            arrival = self._inbox.popleft()
            if isinstance(arrival, asyncio.Future):
                self._turn_waiters.append(arrival)
                break
            arrivals.append(arrival)
            if isinstance(arrival, Delivery):
                self._held[arrival] = None
                size += len(arrival.body)
                if self._suspects:
                    self._suspects -= 1
                    break
        return arrivals

    def _carry_out(self, outcome: TurnOutcome) -> None:
        life, began = self._life, self._clock()

        def confirm(confirmed: Confirmed) -> None:
            if life == self._life:
                # The publisher reads the machine's clock, which may have jumped.
                now = self._clock()
                receipts = [r if began <= r.time <= now else r._replace(time=now) for r in confirmed.receipts]
                self.receive(Confirmed(confirmed.token, receipts))

        for effect in outcome.effects:
            if isinstance(effect, Deposed):
                self._on_deposed(effect.fence)
                continue
            for delivery in effect.acks:
                self._held.pop(delivery, None)
            self._publisher.send(effect, confirm)

    def _after_failure(self, error: Exception, arrivals: list[Arrival]) -> None:
        """Puts the deliveries back for a new handler. One that has failed twice alone is a dead letter."""
        self._life += 1
        self._last_failure = time.monotonic(), str(error) if isinstance(error, StoreError) else "restarting"
        self._metrics.actor_restarts.labels(self.role).inc()
        if isinstance(error, StoreError):
            log.warning("actor_restarting", actor=self.role, error=str(error))
        else:
            log.error("actor_restarting", actor=self.role, exc_info=error)
            deliveries = [a for a in arrivals if isinstance(a, Delivery) and a in self._held]
            if len(deliveries) == 1 and self._accused is deliveries[0]:
                del self._held[self._accused]
                cause = f"the {self.role} failed on this message: {error!r}"
                dead = envelopes.dead_delivery(self._accused, cause, self._metrics)
                self._publisher.send(Send([dead], deliveries), self.receive)
            self._accused = deliveries[0] if len(deliveries) == 1 else None
            self._suspects = len(self._held)
        self._inbox.remove(lambda each: isinstance(each, Confirmed))
        self._inbox.put_back(list(self._held))
        self._held = {}
