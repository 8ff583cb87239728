"""Runs a serving worker: keeps it connected, hands starts to runs, and shuts it down in order."""

import asyncio
import itertools
import secrets
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from ...broker import topology
from ...broker.reconnect import keep_trying
from ...broker.transport import BrokerError, BrokerRefusal, Delivery, NotFound, Transport
from ...messages.errors import unknown
from ...messages.limits import MAX_ID_BYTES
from ...messages.names import parse_run_id
from ...messages.starts import Control, Start
from ...messages.states import Status
from ..connection import NO_NODE_YET, POLL_SECONDS, Connection, NotPermitted, Trouble, connect, log, read_body
from ..context import Context, TaskFailed
from ..logs.sender import LogSender
from ..loops import Mailbox, Timers, wait_to_wake
from .consumer import Consumer
from .execution import Outcome, Task, error_text
from .outbox import Outbox, TryKey
from .run import Run, completion
from .slots import Slots

_LONGEST_RECONNECT_SECONDS = 2.0
# With the default drain times, the first two end inside the stop grace of Docker and of Kubernetes.
_CANCEL_SECONDS = 3.0
_TERMINATE_SECONDS = 1.0
_FLUSH_SECONDS = 5.0
_LOG_FLUSH_SECONDS = 3.0


class WorkerStatus(NamedTuple):
    """A worker's present state, for health checks and metrics."""

    why_not_ready: str | None
    running: int = 0
    unconfirmed_completions: int = 0
    # The tries that have ended, by task and status. A task that the worker lacks has the name "".
    tries: Mapping[tuple[str, Status], int] = {}


class Runtime:
    def __init__(
        self,
        transport: Transport,
        tasks: Mapping[str, Task],
        queues: Sequence[str],
        concurrency: int,
        claim_ahead: int,
        name: str,
        task_loop: asyncio.AbstractEventLoop,
        logs: LogSender | None,
    ) -> None:
        self._transport = transport
        self._tasks = tasks
        self._queues = queues
        # A run may outlast its queue, and must still hear a request to stop.
        self._control_keys = list(queues)
        self._queues_changed = asyncio.Event()
        self._task_loop = task_loop
        self._logs = logs
        self.loop = asyncio.get_running_loop()
        self.mailbox = Mailbox(self.loop)
        self.timers = Timers(self.loop)
        # Random once only, since reading random bytes hands the interpreter to another thread.
        self._claims = map(f"{secrets.token_hex(12)}{{:x}}".format, itertools.count())
        self._runs: dict[TryKey, Run] = {}
        self._after_hand_back: dict[TryKey, list[tuple[Start, Delivery]]] = {}
        self._slots = Slots(concurrency, claim_ahead, self._perform)
        self._changed = asyncio.Event()
        self._consumer = Consumer(queues, self._read_start, self._slots, self._admit)
        self._outbox = Outbox(
            name, self._on_confirm, self._slots.gather_seconds, self._consumer.claims_leaving
        )
        self._trouble = Trouble()
        self._stopping = self._cancelling = self._is_connected = False
        self._tries: Counter[tuple[str, Status]] = Counter()

    def status(self) -> WorkerStatus:
        if self._stopping:
            problem: str | None = "it is stopping"
        elif not self._is_connected:
            problem = self._trouble.text or "it is connecting to the broker"
        else:
            problem = "the broker is not confirming events" if self._outbox.is_stalled else None
        return WorkerStatus(problem, self._slots.in_use, len(self._outbox.unconfirmed), dict(self._tries))

    def stop(self, cancel: bool) -> None:
        self._stopping = True
        self._cancelling |= cancel
        self._consumer.close()
        self._slots.close()
        self._changed.set()

    def set_queues(self, queues: Sequence[str]) -> None:
        self._queues = queues
        self._control_keys += [queue for queue in queues if queue not in self._control_keys]
        self._queues_changed.set()

    async def serve(self, drain_seconds: float) -> None:
        connected = asyncio.create_task(
            keep_trying(self._connect_and_work, self._should_reconnect, _LONGEST_RECONNECT_SECONDS)
        )
        connected.add_done_callback(lambda _: self.stop(cancel=True))
        try:
            await self._until(lambda: self._stopping, None)
            if self._runs and not self._cancelling:
                log.info("draining: %d run(s) have %g s to finish", len(self._runs), drain_seconds)
            await self._until(
                lambda: self._cancelling or not (self._runs or self._outbox.has_unconfirmed), drain_seconds
            )
        finally:
            try:
                await self._cancel_runs()
                await asyncio.gather(
                    self._until(lambda: connected.done() or not self._outbox.has_unconfirmed, _FLUSH_SECONDS),
                    self._flush_logs(),
                )
            finally:
                for key in self._outbox.unconfirmed:
                    log.error("%s (try %d) ended, but the broker never confirmed its completion", *key)
                connected.cancel()
                await asyncio.wait([connected])
        if not connected.cancelled():
            connected.result()

    async def _cancel_runs(self) -> None:
        self.stop(cancel=True)
        try:
            for run in self._runs.values():
                run.stop_with_worker("cancel")
            await self._until(lambda: not self._runs, _CANCEL_SECONDS)
        finally:
            for run in self._runs.values():
                run.stop_with_worker("terminate")
        await self._until(lambda: not self._runs, _TERMINATE_SECONDS)
        for run in list(self._runs.values()):
            run.abandon()

    async def _flush_logs(self) -> None:
        if self._logs and not await self._logs.flush(_LOG_FLUSH_SECONDS):
            log.warning("stopped before all output had been sent")

    async def _until(self, condition: Callable[[], bool], seconds: float | None) -> None:
        deadline = None if seconds is None else time.monotonic() + seconds
        while not condition() and (deadline is None or time.monotonic() < deadline):
            await wait_to_wake(self._changed, None if deadline is None else deadline - time.monotonic())

    async def _connect_and_work(self) -> None:
        connection = await connect(self._transport, "worker")
        try:
            await connection.listen(self._receive)
            while not await _is_set_up(connection):
                self._trouble.note(NO_NODE_YET)
                await asyncio.sleep(POLL_SECONDS)
            await self._work_through(connection)
        finally:
            await connection.close()

    def _should_reconnect(self, error: Exception) -> bool:
        if not isinstance(error, BrokerError) or self._is_misconfigured(error):
            return False
        self._trouble.note(f"{error}; trying again")
        return True

    def _is_misconfigured(self, error: BrokerError) -> bool:
        """Returns whether a refusal came at the outset. After that, runs are at stake, so it is retried."""
        if isinstance(error, NotPermitted):
            return not self._outbox.has_published
        return isinstance(error, BrokerRefusal) and not self._consumer.has_subscribed

    async def _work_through(self, connection: Connection) -> None:
        """Takes starts and sends events until the connection ends, and then raises BrokerError."""
        await self._bind_queues(connection)
        if self._trouble.text:
            log.info("connected to the broker")
        self._trouble.clear()
        for run in self._runs.values():
            run.report_now()
        tasks: list[asyncio.Task[Any]] = [
            asyncio.create_task(self._outbox.send_through(connection, self._trouble)),
            asyncio.create_task(self._consumer.consume(connection.session)),
            asyncio.create_task(self._follow_queues(connection)),
        ]
        try:
            self._is_connected = True
            await asyncio.wait([*tasks, connection.ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._is_connected = False
            for task in tasks:
                task.cancel()
            endings = await asyncio.gather(*tasks, return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending
        raise connection.why_ended()

    async def _bind_queues(self, connection: Connection) -> None:
        """Listens for each queue's control messages before any start is taken from it."""
        self._queues_changed.clear()
        queues = self._queues
        for key in list(self._control_keys):
            await connection.session.bind(connection.queue, topology.CONTROL, key)
        self._consumer.set_queues(queues)

    async def _follow_queues(self, connection: Connection) -> None:
        while await self._queues_changed.wait():
            await self._bind_queues(connection)

    def _receive(self, delivery: Delivery) -> None:
        if delivery.correlation_id:
            self._outbox.receive_reply(delivery)
            return
        try:
            control = msgspec.convert(read_body(delivery), Control)
        except (ValueError, msgspec.ValidationError) as error:
            log.warning("ignored a control message that cannot be read: %s", error)
            return
        key = (control.run_id, control.try_number)
        run = self._runs.get(key)
        if control.type != "probe":
            if run:
                run.stop(control.type)
        elif run:
            run.report_now()
        else:
            self._outbox.repeat_completion(key)

    def _admit(self, start: Start, delivery: Delivery) -> bool:
        """Claims a start, or returns False if there is no room for it."""
        run = self._runs.get((start.run_id, start.try_number))
        if run is None:
            if not self._slots.has_room(start):
                return False
            run = Run(start, next(self._claims), self, self._outbox, self._logs)
            self._runs[run.key] = run
            self._slots.claim(run)
        if run.granted is None:
            # A copy waits for the answer too: if this worker dies first, it may be the only one left.
            run.deliveries.append(delivery)
        elif self._slots.is_handing_back(run):
            # This may be the start that the node has sent again, ahead of its answer.
            self._after_hand_back.setdefault(run.key, []).append((start, delivery))
        else:
            self._consumer.settle([delivery])
        return True

    def _read_start(self, delivery: Delivery) -> Start | None:
        """Returns the start, or None for one that can never be read. If that names a run, the run fails."""
        key = None
        try:
            body = read_body(delivery)
            key = _try_key(body)
            return msgspec.convert({name: value for name, value in body.items() if value is not None}, Start)
        except (ValueError, msgspec.ValidationError) as error:
            problem = error_text(f"the start cannot be read: {error}")
        log.error("dropped a message from %s: %s; it began %r", delivery.queue, problem, delivery.body[:200])
        if key and key not in self._runs:
            self._outbox.complete(key, completion(Outcome("failed", error=problem)))
        return None

    def on_answered(self, run: Run) -> None:
        self._consumer.settle(run.deliveries)
        run.deliveries.clear()
        if run.granted:
            self._slots.on_granted(run)

    def on_ended(self, run: Run) -> None:
        if status := run.status:
            self._tries[run.start.task if run.start.task in self._tasks else "", status] += 1
        del self._runs[run.key]
        self._slots.on_ended(run)
        self._consumer.put_back(self._after_hand_back.pop(run.key, ()))
        self._consumer.slot_freed()
        if self._stopping:
            self._changed.set()

    def _on_confirm(self) -> None:
        if self._stopping:
            self._changed.set()

    def _perform(self, run: Run) -> None:
        run.perform(self._tasks.get(run.start.task, self._unknown_task), self._task_loop)

    def _unknown_task(self, context: Context) -> None:
        # A retry is allowed: in the middle of a deployment, another worker may have the task.
        raise TaskFailed(f"task: {unknown(context.task, self._tasks)}")


async def _is_set_up(connection: Connection) -> bool:
    """Returns whether a node has declared the control exchange, which it does after the one for events."""
    try:
        await connection.session.bind(connection.queue, topology.CONTROL)  # no message has the empty key
    except NotFound:
        return False
    return True


def _try_key(body: object) -> TryKey:
    if not isinstance(body, dict) or body.get("type") != "start":
        raise ValueError('expected a map whose type is "start"')
    run_id, try_number = body.get("run_id"), body.get("try_number") or 1
    if not isinstance(run_id, str) or len(run_id) > MAX_ID_BYTES or parse_run_id(run_id) is None:
        raise ValueError("run_id: is not the id of a run")
    if not isinstance(try_number, int) or not 1 <= try_number <= 2**31:
        raise ValueError("try_number: expected a number from 1")
    return run_id, try_number
