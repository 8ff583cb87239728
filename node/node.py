"""Runs one node, a broker session at a time. It holds a lease only while both broker and store answer."""

import asyncio
import contextlib

import structlog

from ..actors.invoker.handler import Observer
from ..actors.log_metrics import LogMetrics
from ..actors.log_writer import LogWriter
from ..actors.metrics import Metrics
from ..broker.reconnect import keep_trying
from ..broker.topology import ForeignVirtualHost
from ..broker.transport import BrokerError, BrokerRefusal, Transport
from ..store.store import Store
from .actor_system import ActorSystem
from .lease_loop import ClockChanged, LeaseLoop
from .log_intake import LogIntake
from .settings import Settings
from .trouble_replies import reply_while_troubled

log = structlog.get_logger()

_WIND_DOWN_SECONDS = 0.4
_WRONG_CLOCK_EFFECT = (
    "this node starts nothing and raises no alarm until the clocks agree; "
    "if one cannot be set, see --max-clock-skew"
)


class Node:
    def __init__(
        self, transport: Transport, store: Store, settings: Settings, observer: Observer | None = None
    ) -> None:
        self.transport = transport
        self._store = store
        self._settings = settings
        self._observer = observer
        self.metrics = Metrics()
        self.log_metrics = LogMetrics(self.metrics.registry)
        self.ready = asyncio.Event()
        self._has_been_ready = False
        self._doubts_clock = False
        self._lease_loop = LeaseLoop(store, settings.name, settings.lease_seconds, settings.max_skew_seconds)
        self._actor_system: ActorSystem | None = None
        self._trouble = "starting"
        self.metrics.shards.set(store.shard_count)
        self.metrics.ready.set_function(lambda: self.why_not_ready() is None)
        self.metrics.clock_skew.set_function(lambda: self._lease_loop.clock.skew_seconds)
        self.metrics.clock_trusted.set_function(lambda: self._lease_loop.clock.fault is None)

    def why_not_ready(self) -> str | None:
        """Returns the reason, if any. A scrape calls it on another thread, so each field is read once."""
        return self._trouble_for_clients() or (None if self.ready.is_set() else self._trouble)

    def _trouble_for_clients(self) -> str | None:
        """Returns why the node is not ready, unless it is starting, stopping or without its broker."""
        if trouble := self._lease_loop.trouble():
            return f"store: {trouble}"
        if fault := self._lease_loop.clock.fault:
            return f"clock: {fault}"
        return self._actor_system.trouble() if self._actor_system and self.ready.is_set() else None

    async def why_not_firing(self) -> str | None:
        """Says why this node would not start a run now. It has every actor take a turn, even an idle one."""
        if self.why_not_ready() is None and self._actor_system:
            await self._actor_system.caught_up()
        if reason := self.why_not_ready():
            return reason
        return None if self._actor_system and self._actor_system.fences else "this node serves no shards"

    async def run(self) -> None:
        """Serves until cancelled. It outlasts a broker that is away, but not one that refuses it at first."""

        async def serve() -> None:
            while True:
                await self._serve_one_session()

        replying = asyncio.create_task(
            reply_while_troubled(self.transport, self._settings.name, self._trouble_for_clients)
        )
        writer = LogWriter(self._store, self._settings.logs, self.log_metrics)
        intake = LogIntake(
            self.transport, self._settings.name, writer, self.log_metrics, self._lease_loop.clock.now
        )
        taking_logs = asyncio.create_task(intake.run(self.ready))
        try:
            await keep_trying(serve, self._may_pass, longest_seconds=1.0, first_seconds=0.4)
        finally:
            self._lease_loop.close()
            replying.cancel()
            taking_logs.cancel()
            await asyncio.wait([replying, taking_logs])

    def _may_pass(self, error: BaseException) -> bool:
        if not isinstance(error, BrokerError) or isinstance(error, ForeignVirtualHost):
            return False
        if isinstance(error, BrokerRefusal) and not self._has_been_ready:
            return False
        self._note_trouble(str(error))
        return True

    def _note_trouble(self, reason: str, event: str = "broker_unavailable") -> None:
        if self._trouble != reason:
            self._trouble = reason
            log.warning(event, error=reason)

    async def _serve_one_session(self) -> None:
        """Serves on one connection until it raises, or the clock falls into doubt or comes out of it."""
        lease_loop = self._lease_loop
        await lease_loop.await_store()
        stands_by = self._note_clock()
        session = await self.transport.connect(f"dueline node {self._settings.name}")
        actor_system = self._actor_system = ActorSystem(
            session, self._store, self._settings, self.metrics, self._observer, lease_loop.clock.now
        )
        watchers: list[asyncio.Task[str]] = []
        has_joined = is_orderly = False
        try:
            await actor_system.prepare()
            has_joined = True
            await self._join(actor_system, stands_by)
            broken = asyncio.create_task(actor_system.broken())
            lapsed = asyncio.create_task(lease_loop.keep(actor_system, self._on_tick, stands_by=stands_by))
            watchers = [broken, lapsed]
            await asyncio.wait(watchers, return_when=asyncio.FIRST_COMPLETED)
            # At once, since letting go of a broker or a store that hangs takes seconds.
            if broken.done():
                self._note_trouble(broken.result())
            else:
                self._note_trouble(lapsed.result(), "lease_lost")
            self.metrics.reconnects.inc()
            raise BrokerError(self._trouble)
        except ClockChanged:
            is_orderly = True
            self._note_clock()
        except asyncio.CancelledError:
            is_orderly, self._trouble = True, "stopping"
            raise
        finally:
            self.ready.clear()
            for watcher in watchers:
                watcher.cancel()
            await asyncio.gather(*watchers, return_exceptions=True)
            try:
                if is_orderly:
                    await actor_system.stop_taking_work(_WIND_DOWN_SECONDS)
                else:
                    await actor_system.stop()
                if has_joined:
                    await lease_loop.free_shards()
                if is_orderly:
                    await actor_system.finish_sending(_WIND_DOWN_SECONDS)
            finally:
                await actor_system.stop()
                await session.close()
                # Last, since other nodes wait for whatever a live node may still hold.
                if has_joined:
                    await lease_loop.leave()

    async def _join(self, actor_system: ActorSystem, stands_by: bool) -> None:
        """Starts the actors, which take no message unless the node is listed as live."""
        lease_loop = self._lease_loop
        if await lease_loop.join():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(lease_loop.seconds_left()):
                    await actor_system.start(commands_only=stands_by)
                return
        cause = (
            f"the store: {trouble}"
            if (trouble := lease_loop.trouble())
            else "the broker or the store was slow"
        )
        self._note_trouble(f"this node could not join within its lease; {cause}", "lease_lost")
        raise BrokerError(self._trouble)

    def _note_clock(self) -> bool:
        """Logs a change, and says whether the clock is in doubt."""
        fault = self._lease_loop.clock.fault
        if fault and not self._doubts_clock:
            log.warning("clock_wrong", error=fault, effect=_WRONG_CLOCK_EFFECT)
        elif self._doubts_clock and not fault:
            log.info("clock_trusted")
        self._doubts_clock = fault is not None
        return self._doubts_clock

    def _on_tick(self) -> None:
        if not (self.ready.is_set() or self._doubts_clock):
            self.ready.set()
            self._has_been_ready, self._trouble = True, "reconnecting"
            log.info("node_ready", node=self._settings.name)
