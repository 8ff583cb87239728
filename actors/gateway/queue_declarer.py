"""Declares work queues in the background, since the broker takes tens of milliseconds over each new one."""

import concurrent.futures
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future

import structlog

from ...broker.transport import BrokerError
from ..executor import WorkQueues
from ..runtime.background import RunInBackground
from .fair_queue import FairQueue

log = structlog.get_logger()

# Ends with the broker's error, or with None.
Declaration = Future[str | None]

_MAX_WAITING = 20_000
_MAX_WAIT_SECONDS = 0.5
_MAX_SHARE_OF_TIME = 0.1


class Declarer:
    """Safe to share between threads. Clients take turns, so one queue never waits for another's thousand."""

    def __init__(self, work_queues: WorkQueues, run_in_background: RunInBackground) -> None:
        self._work_queues = work_queues
        self._run_in_background = run_in_background
        self._lock = threading.Lock()
        self._waiting = FairQueue[tuple[str | None, Declaration]]()
        self._waiting_count = 0
        self._unfinished: dict[str | None, Declaration] = {}

    @property
    def is_full(self) -> bool:
        return self._waiting_count >= _MAX_WAITING

    def begin(self, queue: str | None, client: str, message: str) -> Declaration:
        """Begins to declare a work queue, or for None to bind Celery's exchanges."""
        with self._lock:
            declaration = self._unfinished.setdefault(queue, Declaration())
            self._waiting.add(client, message, (queue, declaration))
            self._waiting_count += 1
        self._run_in_background("declarations", self._declare_next)
        return declaration

    def _declare_next(self) -> None:
        with self._lock:
            queue, declaration = self._waiting.pop()
            self._waiting_count -= 1
            if declaration.running() or declaration.done():
                return
            declaration.set_running_or_notify_cancel()
        problem = None
        try:
            if queue is None:
                self._work_queues.link_celery()
            else:
                self._work_queues.declare(queue)
        except BrokerError as error:
            problem = str(error)
        except Exception as error:
            log.error("declaration_failed", queue=queue, exc_info=error)  # no supervisor watches this thread
            problem = repr(error)
        with self._lock:
            del self._unfinished[queue]
        declaration.set_result(problem)


class WaitBudget:
    """Lets an actor wait for declarations: half a second at most, and a tenth of its time in the long run."""

    def __init__(self) -> None:
        self._seconds = _MAX_WAIT_SECONDS
        self._time = time.monotonic()

    def wait_for(self, declarations: Collection[Declaration]) -> None:
        began = time.monotonic()
        seconds = min(_MAX_WAIT_SECONDS, self._seconds + (began - self._time) * _MAX_SHARE_OF_TIME)
        if seconds > 0:
            concurrent.futures.wait(declarations, seconds)
        self._time = time.monotonic()
        self._seconds = seconds - (self._time - began)


class PromptWorkQueues:
    """The executor's work queues. A slow declaration goes on without it, and the start is attempted again."""

    def __init__(self, work_queues: WorkQueues, declarer: Declarer) -> None:
        self._work_queues = work_queues
        self._declarer = declarer
        self._budget = WaitBudget()

    def declare(self, queue: str) -> None:
        declaration = self._declarer.begin(queue, "executor", "")
        self._budget.wait_for([declaration])
        if declaration.done() and (problem := declaration.result()) is not None:
            raise BrokerError(problem)

    def link_celery(self) -> None:
        self._work_queues.link_celery()

    def is_empty(self, queue: str) -> bool:
        return self._work_queues.is_empty(queue)
