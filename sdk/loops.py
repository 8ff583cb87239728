"""Runs event loops on threads, and wakes them."""

import asyncio
import heapq
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CLOSE_SECONDS = 1.0
# A loop rounds its timers to this.
_RESOLUTION_SECONDS = 0.001


async def wait_to_wake(wake: asyncio.Event, seconds: float | None) -> None:
    """Waits for `wake` or for `seconds`, whichever is first, and clears `wake`."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()
    wake.clear()


def post(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *arguments: object) -> None:
    """Calls back on `loop` from any thread. A task can outlive its worker's loop, so that may be closed."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *arguments)


class Mailbox:
    """Does as `post`, but wakes the loop once for all the callbacks that pile up meanwhile."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._callbacks: deque[Callable[[], object]] = deque()
        self._is_woken = False

    def post(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        if not self._is_woken:
            self._is_woken = True
            post(self._loop, self._call_back)

    def _call_back(self) -> None:
        self._is_woken = False
        # Only those that are here now, or busy threads could keep the loop from all else.
        for _ in range(len(self._callbacks)):
            try:
                self._callbacks.popleft()()
            except Exception as error:
                self._loop.call_exception_handler({"message": "a callback failed", "exception": error})


class Timers:
    """Calls back on `loop` after delays. Setting and cancelling one costs far less than the loop's own."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._numbers = itertools.count(1)
        self._callbacks: dict[int, Callable[[], object]] = {}
        # A heap. A cancelled timer stays in it until it comes first.
        self._times: list[tuple[float, int]] = []
        self._wake_time = math.inf
        self._handle: asyncio.TimerHandle | None = None

    def call_later(self, seconds: float, callback: Callable[[], object]) -> int:
        """Returns the timer's number, which is never 0."""
        number, due_time = next(self._numbers), time.monotonic() + seconds
        self._callbacks[number] = callback
        heapq.heappush(self._times, (due_time, number))
        if due_time < self._wake_time:
            self._wake_at(due_time)
        return number

    def cancel(self, number: int) -> None:
        self._callbacks.pop(number, None)

    def _wake_at(self, wake_time: float) -> None:
        if self._handle:
            self._handle.cancel()
        self._wake_time = wake_time
        self._handle = self._loop.call_later(wake_time - time.monotonic(), self._wake)

    def _wake(self) -> None:
        times, until = self._times, time.monotonic() + _RESOLUTION_SECONDS
        self._wake_time, self._handle = math.inf, None
        while times and (times[0][0] <= until or times[0][1] not in self._callbacks):
            if (number := heapq.heappop(times)[1]) in self._callbacks:
                self._loop.call_soon(self._call_back, number)
        if times:
            self._wake_at(times[0][0])

    def _call_back(self, number: int) -> None:
        if callback := self._callbacks.pop(number, None):
            callback()


def fulfil(outcome: Future[T], call: Callable[[], T]) -> None:
    """Gives `outcome` what the call returns or raises. If it has been cancelled, the call is not made."""
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)


class LoopThread:
    """Runs an event loop on a daemon thread, so that code that blocks it cannot keep the process alive."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._closing = self.loop.create_future()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def close(self) -> None:
        post(self.loop, self._closing.set_result, None)
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        # The runner's exit cancels the tasks that are left and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self.loop):
            while not self._closing.done():
                # asyncio lets these out of any task, and the other tasks still need the loop.
                with suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_until_complete(self._closing)
