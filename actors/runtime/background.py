"""Runs the slow work that an actor must not do in its turn, queries and declarations, on other threads."""

import queue
import threading
from collections import Counter
from collections.abc import Callable
from typing import Literal

Pool = Literal["small_queries", "bulk_queries", "reports", "log_reads", "log_writes", "declarations"]
Work = Callable[[], None]
# Starts work that never raises. A simulation may run it on the spot.
RunInBackground = Callable[[Pool, Work], None]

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
    """Starts threads on demand. They are daemons, so a store that hangs does not keep the process alive."""

    def __init__(self, on_work_ended: Callable[[], None] = lambda: None) -> None:
        self._on_work_ended = on_work_ended
        self._queues = {pool: queue.SimpleQueue[Work]() for pool in THREAD_COUNTS}
        self._thread_counts = Counter[Pool]()
        self._lock = threading.Lock()

    def run(self, pool: Pool, work: Work) -> None:
        with self._lock:
            self._queues[pool].put(work)
            if self._thread_counts[pool] < THREAD_COUNTS[pool]:
                threading.Thread(target=self._serve, args=(pool,), name=pool, daemon=True).start()
                self._thread_counts[pool] += 1

    def _serve(self, pool: Pool) -> None:
        while True:
            try:
                self._queues[pool].get(timeout=_IDLE_SECONDS)()
                self._on_work_ended()
            except queue.Empty:
                with self._lock:
                    if self._queues[pool].empty():
                        self._thread_counts[pool] -= 1
                        return
