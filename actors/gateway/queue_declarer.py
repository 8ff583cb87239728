"""Declares work queues in the background, since the broker takes tens of milliseconds over each new one."""

import concurrent.futures
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future
from itertools import chain

import structlog

from ...broker import topology
from ...broker.transport import BrokerError, QueueDepth
from ...messages.definition import Definition
from ...messages.errors import Refusal
from ...messages.replies import failure
from ..executor import WorkQueues
from ..runtime.background import RunInBackground
from ..runtime.ingress import PendingRequest
from .fair_queue import FairQueue

log = structlog.get_logger()

# Ends with the broker's error, or with None.
Declaration = Future[str | None]

_MAX_WAITING = 20_000
_MAX_WAIT_SECONDS = 0.5
_MAX_SHARE_OF_TIME = 0.1
# A message may name this many queues however many others are waiting.
_FEW_QUEUES = 8


class Declarer:
    """Runs declarations for any thread. Clients alternate, so one never waits for another's thousand."""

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


class _WaitBudget:
    """Lets an actor wait for declarations: half a second at most, and a tenth of its time overall."""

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
    """Keeps the executor from waiting long for a declaration. The start is attempted again later."""

    def __init__(self, work_queues: WorkQueues, declarer: Declarer) -> None:
        self._work_queues = work_queues
        self._declarer = declarer
        self._budget = _WaitBudget()

    def declare(self, queue: str) -> None:
        declaration = self._declarer.begin(queue, "executor", "")
        self._budget.wait_for([declaration])
        if declaration.done() and (problem := declaration.result()) is not None:
            raise BrokerError(problem)

    def link_celery(self) -> None:
        self._work_queues.link_celery()

    def is_empty(self, queue: str) -> bool:
        return self._work_queues.is_empty(queue)

    def depth(self, name: str) -> QueueDepth | None:
        return self._work_queues.depth(name)


class _Awaited:
    def __init__(self, pending: PendingRequest, puts: list[tuple[int, str | None, Declaration]]) -> None:
        self.pending = pending
        self.puts = puts
        self.unfinished = deque(declaration for _, _, declaration in puts)


class AwaitedQueues:
    """Tracks the work queues that the gateway's puts have named, until each has been declared.

    A put whose queue is slow to declare is stored meanwhile, and only its reply waits. A start that finds
    no queue comes back from the broker, and is attempted again.
    """

    def __init__(self, declarer: Declarer) -> None:
        self._declarer = declarer
        self._budget = _WaitBudget()
        self._awaited: dict[str, _Awaited] = {}

    def declare(self, pending: PendingRequest, puts: Mapping[int, Definition]) -> dict[int, Refusal]:
        """Begins what the puts need, waits briefly, and gives by position those that must not be stored."""
        queues = {
            position: _queues_of(definition)
            for position, definition in puts.items()
            if definition.capabilities.is_sent
        }
        if not queues:
            return {}
        client = pending.delivery.reply_to or ""
        declarations = {
            queue: self._declarer.begin(queue, client, pending.name)
            for count, queue in enumerate(dict.fromkeys(chain.from_iterable(queues.values())))
            if count < _FEW_QUEUES or not self._declarer.is_full
        }
        self._budget.wait_for(declarations.values())

        refusals, unfinished = {}, []
        # Looked at once for each queue, so that all its puts fare alike.
        problems = {queue: each.result() for queue, each in declarations.items() if each.done()}
        for position, queue in ((position, queue) for position, own in queues.items() for queue in own):
            if queue in declarations and queue not in problems:
                unfinished.append((position, queue, declarations[queue]))
            elif (problem := problems.get(queue, "too many are waiting to be; send it again")) is not None:
                refusals[position] = Refusal(_explain(queue, problem), code="unavailable")
        if unfinished and client:
            self._awaited[pending.name] = _Awaited(pending, unfinished)
        return refusals

    def awaits(self, pending: PendingRequest) -> bool:
        awaited = self._awaited.get(pending.name)
        return awaited is not None and bool(awaited.unfinished)

    def finished(self) -> Iterator[PendingRequest]:
        """Yields, once each, the requests whose last declaration has ended."""
        for awaited in [each for each in self._awaited.values() if each.unfinished]:
            while awaited.unfinished and awaited.unfinished[0].done():
                awaited.unfinished.popleft()
            if not awaited.unfinished:
                yield awaited.pending

    def report_failures(self, pending: PendingRequest) -> None:
        """Corrects the replies of stored puts whose declarations have failed, and forgets the request."""
        awaited = self._awaited.pop(pending.name, None)
        for position, queue, declaration in awaited.puts if awaited else ():
            reply = pending.replies[position]
            problem = declaration.result() if declaration.done() else None
            if problem is not None and isinstance(reply, dict) and reply["ok"]:
                message = f"{_explain(queue, problem)}; the schedule is stored, and its starts will try again"
                pending.replies[position] = failure("unavailable", message)


def _queues_of(definition: Definition) -> list[str | None]:
    """Returns the work queues of a schedule or of its steps. None stands for Celery's exchanges."""
    return [None if job.capabilities.workers_own_queue else job.queue for job in definition.jobs()]


def _explain(queue: str | None, problem: str) -> str:
    if queue is None:
        return f"protocol: Celery's exchanges could not be bound: {problem}"
    return f"queue: {topology.work_queue(queue)} could not be declared: {problem}"
