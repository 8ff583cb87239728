"""Runs the slow work that an actor must not do in its turn, queries and declarations, on other threads."""

import queue
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Protocol

Pool = Literal["small_queries", "bulk_queries", "reports", "log_reads", "log_writes", "declarations"]
Work = Callable[[], None]


class RunInBackground(Protocol):
    def __call__(self, pool: Pool, work: Work, wait_seconds: float = 0.0) -> None:
        """Starts work that never raises, and waits this long for it. A simulation may run it on the spot."""


THREAD_COUNTS: dict[Pool, int] = {
    "small_queries": 2,
    "bulk_queries": 1,
    "reports": 1,
    "log_reads": 1,
    "log_writes": 1,
    "declarations": 2,
}
# A thread that ends gives back its connection to the store.
_IDLE_SECONDS = 30.0


class BackgroundThreads:
    """Starts threads on demand. They are daemons, so a store that hangs does not keep the process alive.

    `on_work_ended` is called for each piece of work that ends after `run` has stopped waiting for it.
    """

    def __init__(self, on_work_ended: Callable[[], None] = lambda: None) -> None:
        self._on_work_ended = on_work_ended
        self._queues = {pool: queue.SimpleQueue[Work]() for pool in THREAD_COUNTS}
        self._thread_counts = Counter[Pool]()
        self._lock = threading.Lock()

    def run(self, pool: Pool, work: Work, wait_seconds: float = 0.0) -> None:
        ended, is_awaited = queue.SimpleQueue[None](), wait_seconds > 0

        def work_and_report() -> None:
            work()
            ended.put(None)
            if not is_awaited:
                self._on_work_ended()

        self._start(pool, work_and_report)
        if is_awaited:
            with suppress(queue.Empty):
                ended.get(timeout=wait_seconds)
            is_awaited = False

    def _start(self, pool: Pool, work: Work) -> None:
        with self._lock:
            self._queues[pool].put(work)
            if self._thread_counts[pool] < THREAD_COUNTS[pool]:
                threading.Thread(target=self._serve, args=(pool,), name=pool, daemon=True).start()
                self._thread_counts[pool] += 1

    def _serve(self, pool: Pool) -> None:
        while True:
            try:
                self._queues[pool].get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._queues[pool].empty():
                        self._thread_counts[pool] -= 1
                        return
