"""The gateway's account of the work queues that puts have named, until each has been declared."""

from collections import deque
from collections.abc import Iterator, Mapping

from ...broker import topology
from ...messages.definition import Definition
from ...messages.errors import Refusal
from ...messages.replies import failure
from ..runtime.ingress import PendingRequest
from .queue_declarer import Declaration, Declarer, WaitBudget

# A message may name this many queues however many others are waiting.
_FEW_QUEUES = 8


class _Awaited:
    def __init__(self, pending: PendingRequest, puts: dict[int, tuple[str | None, Declaration]]) -> None:
        self.pending_id = pending
        self.puts = puts
        self.unfinished = deque(declaration for _, declaration in puts.values())


class AwaitedQueues:
    """A put whose queue is slow to declare is stored meanwhile, and only its reply waits.

    A start that finds no queue comes back from the broker, and is attempted again.
    """

    def __init__(self, declarer: Declarer) -> None:
        self._declarer = declarer
        self._budget = WaitBudget()
        self._awaited: dict[str, _Awaited] = {}

    def __bool__(self) -> bool:
        return any(awaited.unfinished for awaited in self._awaited.values())

    def declare(self, pending: PendingRequest, puts: Mapping[int, Definition]) -> dict[int, Refusal]:
        """Begins what the puts need, waits briefly, and gives by position those that must not be stored."""
        queues = {
            position: None if definition.capabilities.workers_own_queue else definition.queue
            for position, definition in puts.items()
            if definition.capabilities.is_sent
        }
        if not queues:
            return {}
        client = pending.delivery.reply_to or ""
        declarations = {
            queue: self._declarer.begin(queue, client, pending.name)
            for count, queue in enumerate(dict.fromkeys(queues.values()))
            if count < _FEW_QUEUES or not self._declarer.is_full
        }
        self._budget.wait_for(declarations.values())

        refusals, unfinished = {}, {}
        # Looked at once for each queue, so that all its puts fare alike.
        problems = {queue: each.result() for queue, each in declarations.items() if each.done()}
        for position, queue in queues.items():
            if queue in declarations and queue not in problems:
                unfinished[position] = queue, declarations[queue]
            elif (problem := problems.get(queue, "too many are waiting to be; send it again")) is not None:
                refusals[position] = Refusal(_explain(queue, problem), code="unavailable")
        if unfinished and client:
            self._awaited[pending.name] = _Awaited(pending, unfinished)
        return refusals

    def awaits(self, pending: PendingRequest) -> bool:
        awaited = self._awaited.get(pending.name)
        return awaited is not None and bool(awaited.unfinished)

    def finished(self) -> Iterator[PendingRequest]:
        """Yields, once each, the gatherings whose last declaration has ended."""
        for awaited in [each for each in self._awaited.values() if each.unfinished]:
            while awaited.unfinished and awaited.unfinished[0].done():
                awaited.unfinished.popleft()
            if not awaited.unfinished:
                yield awaited.pending_id

    def report_failures(self, pending: PendingRequest) -> None:
        """Corrects the replies of stored puts whose declarations have failed, and forgets the gathering."""
        awaited = self._awaited.pop(pending.name, None)
        for position, (queue, declaration) in awaited.puts.items() if awaited else ():
            reply = pending.replies[position]
            problem = declaration.result() if declaration.done() else None
            if problem is not None and isinstance(reply, dict) and reply["ok"]:
                message = f"{_explain(queue, problem)}; the schedule is stored, and its starts will try again"
                pending.replies[position] = failure("unavailable", message)


def _explain(queue: str | None, problem: str) -> str:
    if queue is None:
        return f"protocol: Celery's exchanges could not be bound: {problem}"
    return f"queue: {topology.work_queue(queue)} could not be declared: {problem}"
