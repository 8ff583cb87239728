"""Reads the store for pages: on threads off the node's event loop, and with costly totals reused."""

import asyncio
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from ..messages.errors import Refusal
from ..sdk.loops import fulfil

T = TypeVar("T")

# Each holds a connection to the store, from its first read on.
_THREAD_COUNT = 3
_PATIENCE_SECONDS = 15.0
_CLOSE_SECONDS = 0.5

# So one question takes a twentieth of a core at most, and a cheap one is as good as never reused.
_REUSE_FACTOR = 20
_LONGEST_REUSE_SECONDS = 60.0
_MAX_QUESTIONS = 64


class ReadingThreads:
    """Runs reads on daemon threads. An executor's would keep the process alive while the store hangs."""

    def __init__(self, count: int = _THREAD_COUNT, patience_seconds: float = _PATIENCE_SECONDS) -> None:
        self._patience_seconds = patience_seconds
        self._calls = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        self._threads = [
            threading.Thread(target=self._work, name="dashboard", daemon=True) for _ in range(count)
        ]
        for thread in self._threads:
            thread.start()

    async def run(self, call: Callable[[], T]) -> T:
        outcome = Future[T]()
        self._calls.put((call, outcome))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(outcome), self._patience_seconds)
        except TimeoutError:
            raise Refusal(
                f"the store did not answer in {self._patience_seconds:g} s", code="unavailable"
            ) from None

    def close(self) -> None:
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            thread.join(_CLOSE_SECONDS)

    def _work(self) -> None:
        for call, outcome in iter(self._calls.get, None):
            fulfil(outcome, call)


class _Question(Generic[T]):
    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self.good_until = float("inf")
        self.answer = asyncio.create_task(self._answer(read))
        # Everybody who asked may have gone before it fails.
        self.answer.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _answer(self, read: Callable[[], Awaitable[T]]) -> T:
        began, reuse_seconds = time.monotonic(), 0.0
        try:
            answer = await read()
            reuse_seconds = min((time.monotonic() - began) * _REUSE_FACTOR, _LONGEST_REUSE_SECONDS)
            return answer
        finally:
            self.good_until = time.monotonic() + reuse_seconds


class ReadCache(Generic[T]):
    """Shares an answer between those who ask at once, and reuses it for longer the more it cost."""

    def __init__(self) -> None:
        self._questions: dict[Hashable, _Question[T]] = {}

    async def get(self, key: Hashable, read: Callable[[], Awaitable[T]]) -> T:
        question = self._questions.pop(key, None)
        if question is None or question.good_until <= time.monotonic():
            question = _Question(read)
        self._questions[key] = question
        if len(self._questions) > _MAX_QUESTIONS:
            del self._questions[next(iter(self._questions))]
        return await asyncio.shield(question.answer)

    def forget(self) -> None:
        self._questions.clear()
