"""Keeps a node's lease alive, and its actors on the shards that the lease gives it."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import pykka
import structlog

from ..sdk.loops import fulfil
from ..store.database import StoreError
from ..store.shard.writes import Fence
from ..store.store import Store
from .actor_system import ActorSystem
from .clock import NodeClock
from .shard_balancer import TICK_SECONDS, Moves, ShardBalancer

Result = TypeVar("Result")

log = structlog.get_logger()

_SILENCE_SECONDS = 2.0
_HAND_OVER_SECONDS = 0.4


class ClockChanged(Exception):
    """The clock has fallen into doubt, or come out of it, so the node needs another kind of session."""


class _StoreThread(pykka.ThreadingActor):
    """Makes calls to the store. asyncio's own threads would keep the process alive while the store hangs."""

    use_daemon_thread = True

    def on_receive(self, message: tuple[Callable[[], Any], Future[Any]]) -> None:
        call, outcome = message
        fulfil(outcome, call)


class LeaseLoop:
    def __init__(self, store: Store, node_name: str, lease_seconds: float, max_skew_seconds: float) -> None:
        self._balancer = ShardBalancer(store, node_name, lease_seconds)
        self.clock = NodeClock(store, lease_seconds, max_skew_seconds=max_skew_seconds)
        self._lease_seconds = lease_seconds
        self._thread = _StoreThread.start()
        # Of the oldest call since the last answer. While the broker is away, the store is asked little.
        self._asked_time: float | None = None
        self._error: str | None = None

    def trouble(self) -> str | None:
        asked_time = self._asked_time
        silence = 0.0 if asked_time is None else time.monotonic() - asked_time
        return self._error or (
            f"it has not answered for {silence:.0f} s" if silence > _SILENCE_SECONDS else None
        )

    async def await_store(self) -> None:
        """Waits until the store answers, since until then the node must leave messages to other nodes."""
        while await self._try(lambda: self.clock.check() or "") is None:
            await asyncio.sleep(TICK_SECONDS)

    async def join(self) -> bool:
        """Lists the node as live, which it must be before it takes any message. Says whether that worked."""
        began = time.monotonic()
        await self._try_for(self._lease_seconds, partial(self._balancer.stand_by, began, self.clock.fault))
        return self._balancer.renewed_time == began

    async def keep(self, actor_system: ActorSystem, on_tick: Callable[[], None], *, stands_by: bool) -> str:
        """Renews the lease and moves shards until it runs out, and returns why. Raises ClockChanged."""
        while (seconds_left := self.seconds_left()) > 0:
            held = dict(actor_system.fences)
            try:
                # If it ends later all the same, the next tick finds whatever shards it took.
                async with asyncio.timeout(seconds_left):
                    moves = await self._try(partial(self._tick, held, stands_by))
            except TimeoutError:
                continue
            if moves is not None:
                await actor_system.drop([held[shard] for shard in moves.lost])
                await actor_system.gain(moves.gained)
                if moves.surplus:
                    await actor_system.hand_over(moves.surplus, _HAND_OVER_SECONDS)
                    await self._try_for(_SILENCE_SECONDS, partial(self._balancer.release, moves.surplus))
                on_tick()
            await asyncio.sleep(TICK_SECONDS)
        return f"this node's lease ran out; the store: {self.trouble() or 'was slow'}"

    def seconds_left(self) -> float:
        """Returns for how much longer the node is sure to be listed as live."""
        return self._balancer.renewed_time + self._lease_seconds - time.monotonic()

    async def free_shards(self) -> None:
        """Lets other nodes take the shards at once, while this one is still listed."""
        await self._try_for(
            _SILENCE_SECONDS, partial(self._balancer.stand_by, time.monotonic(), self.clock.fault)
        )

    async def leave(self) -> None:
        """Ends the lease. If the store does not answer, it runs out by itself."""
        await self._try_for(_SILENCE_SECONDS, self._balancer.leave)

    def close(self) -> None:
        self._thread.stop(block=False)

    def _tick(self, held: dict[int, Fence], stands_by: bool) -> Moves:
        fault = self.clock.check()
        if (fault is not None) != stands_by:
            raise ClockChanged
        if fault is None:
            return self._balancer.tick(held, time.monotonic())
        self._balancer.keep_standing_by(time.monotonic(), fault)
        return Moves([], [], [])

    async def _try_for(self, seconds: float, call: Callable[[], object]) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._try(call), seconds)

    async def _try(self, call: Callable[[], Result]) -> Result | None:
        """Makes a call on the store's thread. Returns None if the store fails."""
        outcome: Future[Result] = Future()
        self._asked_time = self._asked_time or time.monotonic()
        self._thread.tell((call, outcome))
        try:
            result = await asyncio.wrap_future(outcome)
        except StoreError as error:
            if self._error is None:
                log.warning("store_unavailable", error=str(error))
            self._error = str(error)
            return None
        self._asked_time = self._error = None
        return result
