"""Feeds `dueline.logs` to the log writer, on a connection and a thread of its own and at a bounded pace.

No failure here touches the node's lease, its readiness or its other queues.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import structlog

from ..actors.log_metrics import LogMetrics
from ..actors.log_writer import LogWriter
from ..actors.runtime.background import BackgroundThreads
from ..broker import topology
from ..broker.reconnect import keep_trying
from ..broker.transport import BrokerError, Delivery, Session, Transport, acknowledge
from ..sdk.loops import fulfil, wait_to_wake
from ..store.database import StoreError

log = structlog.get_logger()

_PREFETCH = 32
# Small commits, since on one disk or one server the ledger's next fsync waits for them.
_BYTES_A_TURN = 512 * 1024
_MAX_BYTES_A_SECOND = 8 * 1024 * 1024
# The writer shares the interpreter lock and the disk with the invoker, so it rests after each turn.
_CORE_SHARE = 0.25
_TIME_SHARE = 0.5
_MAX_REST_SECONDS = 2.0
_SURVEY_SECONDS = 10.0


class LogIntake:
    def __init__(
        self,
        transport: Transport,
        name: str,
        writer: LogWriter,
        metrics: LogMetrics,
        clock: Callable[[], float],
    ) -> None:
        self._transport = transport
        self._name = name
        self._writer = writer
        self._metrics = metrics
        self._clock = clock
        self._threads = BackgroundThreads()
        self._trouble: str | None = None

    async def run(self, node_is_ready: asyncio.Event) -> None:
        """Runs until cancelled. It connects only while the node is ready, and so owns the virtual host."""

        async def serve() -> None:
            await node_is_ready.wait()
            session = await self._transport.connect(f"dueline logs {self._name}")
            try:
                await self._consume(session)
            finally:
                # What could not be stored goes back to the queue, for this node or another.
                await session.close()

        await keep_trying(serve, self._note_trouble, longest_seconds=5.0, first_seconds=0.5)

    def _note_trouble(self, error: Exception) -> bool:
        self._metrics.failures.inc()
        if str(error) != self._trouble:
            self._trouble = str(error)
            is_outage = isinstance(error, BrokerError | StoreError)
            log.warning("logs_unavailable", error=str(error), exc_info=None if is_outage else error)
        return True

    async def _consume(self, session: Session) -> None:
        """Takes turns until the broker or the store raises."""
        inbox, has_news = deque[Delivery](), asyncio.Event()

        def receive(delivery: Delivery) -> None:
            inbox.append(delivery)
            has_news.set()

        await topology.declare_log_inbox(session)
        await session.subscribe(topology.LOGS_QUEUE, receive, _PREFETCH)
        ended = asyncio.ensure_future(session.ended())
        ended.add_done_callback(lambda _: has_news.set())
        survey_time = time.monotonic() + _SURVEY_SECONDS
        try:
            while not ended.done():
                if time.monotonic() >= survey_time:
                    await self._survey(session)
                    survey_time = time.monotonic() + _SURVEY_SECONDS
                if inbox or self._clock() >= self._writer.wake_time:
                    await self._take_turn(inbox)
                    continue
                await wait_to_wake(has_news, _SURVEY_SECONDS)
            raise BrokerError(ended.result())
        finally:
            ended.cancel()

    async def _survey(self, session: Session) -> None:
        """Measures the backlog, and restores an exchange or a binding that somebody has deleted."""
        await topology.declare_log_inbox(session)
        if depth := await session.depth(topology.LOGS_QUEUE):
            self._metrics.backlog.set(depth.ready)

    async def _take_turn(self, inbox: deque[Delivery]) -> None:
        deliveries: list[Delivery] = []
        size, began, outcome = 0, time.monotonic(), Future[float]()
        while inbox and size < _BYTES_A_TURN:
            deliveries.append(inbox.popleft())
            size += len(deliveries[-1].body)

        def write() -> float:
            used_before = time.thread_time()
            self._writer.take_turn(deliveries, self._clock())
            return time.thread_time() - used_before

        self._threads.run("log_writes", lambda: fulfil(outcome, write))
        core_seconds = await asyncio.wrap_future(outcome)
        acknowledge(deliveries)
        if self._trouble is not None:
            self._trouble = None
            log.info("logs_available")
        seconds = time.monotonic() - began
        period = max(core_seconds / _CORE_SHARE, seconds / _TIME_SHARE, size / _MAX_BYTES_A_SECOND)
        await asyncio.sleep(min(_MAX_REST_SECONDS, period - seconds))
