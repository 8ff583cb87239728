"""Runs plain tasks on threads, and keeps an idle thread for a moment in case another task follows.

The standard pool will not do: its threads keep a process from exiting, and never end while it is open.
"""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable

from msgspec import Struct

# Short, so that what a library keeps for each thread, such as a database connection, does not go stale.
_IDLE_SECONDS = 2.0


class _Job(Struct):
    call: Callable[[], None]
    name: str


class _Threads:
    """Has an idle thread for each waiting job. They wake one by one, so short jobs need few wake-ups."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._jobs: deque[_Job] = deque()
        self._idle_count = 0
        self._sleepers: list[threading.Lock] = []  # each waits to acquire its own
        self._waking: threading.Lock | None = None

    def run(self, job: _Job) -> None:
        with self._lock:
            if self._idle_count <= len(self._jobs):
                # A daemon, because a task that ignores cancellation must not keep a stopped worker alive.
                threading.Thread(target=self._serve, daemon=True).start()
                self._idle_count += 1
            self._jobs.append(job)
            self._wake_one()

    def _wake_one(self) -> None:
        if self._jobs and self._sleepers and not self._waking:
            self._waking = self._sleepers.pop()
            self._waking.release()

    def _serve(self) -> None:
        thread, alarm = threading.current_thread(), threading.Lock()
        alarm.acquire()
        while job := self._next_job(alarm):
            thread.name = job.name
            contextvars.Context().run(job.call)
            thread.name, job = "dueline-idle", None
            with self._lock:
                self._idle_count += 1

    def _next_job(self, alarm: threading.Lock) -> _Job | None:
        """Returns a job, or None if the thread has been idle for long."""
        is_expired = False
        while True:
            with self._lock:
                if self._waking is alarm:
                    self._waking = None
                    alarm.acquire(blocking=False)  # in case it was woken just as it expired
                elif is_expired:
                    self._sleepers.remove(alarm)
                if self._jobs or is_expired:
                    self._idle_count -= 1
                    job = self._jobs.popleft() if self._jobs else None
                    self._wake_one()
                    return job
                self._sleepers.append(alarm)
            is_expired = not alarm.acquire(timeout=_IDLE_SECONDS)


_threads = _Threads()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_threads.reset)


def run_on_thread(call: Callable[[], None], name: str) -> None:
    """Makes the call on a thread that is doing nothing else. Raises RuntimeError if none can be started."""
    _threads.run(_Job(call, name))
