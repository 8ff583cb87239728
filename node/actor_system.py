"""Makes and runs a node's actors, and wires them to the queues of one broker session."""

import asyncio
import contextlib
import functools
import time
import uuid
from collections.abc import Callable, Sequence

import structlog

from ..actors.callback import Callback
from ..actors.executor import Executor
from ..actors.gateway.access_changes import apply_access_change
from ..actors.gateway.handler import Gateway
from ..actors.gateway.query_runner import QueryRunner, Request
from ..actors.gateway.queue_declarer import Declarer, PromptWorkQueues
from ..actors.generator import Generator
from ..actors.invoker.bursts import SHARD_PREFETCH
from ..actors.invoker.handler import Invoker, Observer
from ..actors.invoker.timing import HEAD_START_SECONDS
from ..actors.janitor import Janitor
from ..actors.metrics import Metrics
from ..actors.monitor import Monitor
from ..actors.runtime.background import BackgroundThreads, RunInBackground
from ..actors.runtime.handler import BackgroundWorkEnded, Handler, ShardLost
from ..actors.runtime.membership import Membership
from ..actors.runtime.publisher import Publisher
from ..actors.runtime.senders import Senders
from ..actors.runtime.shortcuts import Shortcut
from ..actors.runtime.supervisor import Supervisor
from ..actors.runtime.work_queues import BrokerWorkQueues
from ..broker import topology
from ..broker.transport import Session, Subscription
from ..messages.access_commands import AccessChange
from ..messages.identities import Principal
from ..queries.scoping import answer_as
from ..store.shard.writes import Fence
from ..store.store import Store
from .broker_watch import BrokerWatch
from .settings import Settings

log = structlog.get_logger()

# Prefetch is what bounds each inbox.
_INTAKE = (
    ("callback", topology.CELERY_QUEUE, 256),
    ("gateway", topology.GATEWAY_QUEUE, 64),
    ("callback", topology.CALLBACK_QUEUE, 1_000),
    ("executor", topology.EXECUTOR_QUEUE, 32),
)
_ANSWERS_PREFETCH = 256
# Past this many batches on their way, orders go through the broker, where any node's executor may take them.
_OWN_ORDERS = 2
_OWN_EVENTS = 64
# The actors that are told which shards the node has. The janitor has no queue.
SHARD_HOLDERS = (*topology.SHARDED_ROLES, "janitor")


def handler_factories(
    session_id: str,
    store: Store,
    settings: Settings,
    metrics: Metrics,
    work_queues: BrokerWorkQueues,
    observer: Observer | None,
    run_in_background: RunInBackground,
) -> dict[str, Callable[[], Handler]]:
    """Lists the actors of a node, each with a function that makes its handler."""
    declarer = Declarer(work_queues, run_in_background)
    shard_count = store.shard_count

    def answer_query(request: Request, sender: Principal, now: float) -> object:
        if isinstance(request, AccessChange):
            return apply_access_change(store, request, sender, now)
        return answer_as(store, work_queues.depth, request, sender, now)

    answers_queue = functools.partial(topology.answers_queue, session_id=session_id)
    membership = functools.partial(Membership, store.leases, work_queues.depth, settings.name, session_id)
    return {
        "gateway": lambda: Gateway(
            answers_queue("gateway"),
            uuid.uuid4().hex,
            shard_count,
            metrics,
            declarer,
            QueryRunner(answer_query, run_in_background),
            store.levels,
            Senders(store.identities, setting_seconds=0.0),
            store.upstreams,
        ),
        "callback": lambda: Callback(
            answers_queue("callback"),
            uuid.uuid4().hex[:8],
            shard_count,
            metrics,
            settings.name,
            session_id,
            Senders(store.identities),
        ),
        "generator": lambda: Generator(store, metrics),
        "invoker": lambda: Invoker(
            store,
            metrics,
            membership(),
            sync_seconds=settings.metadata_sync_seconds,
            broker_is_durable=settings.broker_is_durable,
            observer=observer,
            contains_faults=True,
        ),
        "executor": lambda: Executor(PromptWorkQueues(work_queues, declarer), shard_count, metrics),
        "monitor": lambda: Monitor(store, metrics, membership(), settings.lease_seconds),
        "janitor": lambda: Janitor(store, settings.retention, metrics),
    }


class ActorSystem:
    def __init__(
        self,
        session: Session,
        store: Store,
        settings: Settings,
        metrics: Metrics,
        observer: Observer | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._session = session
        self._store = store
        self._metrics = metrics
        self._publisher = Publisher(session)
        self._watch = BrokerWatch(
            session, store.store_id, lambda: self._publisher.dead_letters_sent, store.identities.signer
        )
        self._session_id = uuid.uuid4().hex[:12]
        self._loop = asyncio.get_running_loop()
        work_queues = BrokerWorkQueues(session, self._loop)
        background = BackgroundThreads(on_work_ended=self._wake_gateway)
        factories = handler_factories(
            self._session_id, store, settings, metrics, work_queues, observer, background.run
        )
        self._supervisors = {
            role: Supervisor(
                role,
                make,
                self._publisher,
                metrics,
                self._on_deposed,
                HEAD_START_SECONDS if role == "invoker" else 0.0,
                clock,
            )
            for role, make in factories.items()
        }
        self._tasks: set[asyncio.Task[None]] = set()
        self._intake: list[Subscription] = []
        self._shard_subscriptions: dict[int, list[Subscription]] = {}
        self._changing_shards = asyncio.Lock()
        self.fences: dict[int, Fence] = {}

    async def prepare(self) -> None:
        """Declares the queues, and checks that the broker takes messages."""
        session = self._session
        await topology.claim_virtual_host(session, self._store.store_id)
        await topology.declare_topology(session, self._store.shard_count)
        await self._watch.probe()

    async def start(self, *, commands_only: bool = False) -> None:
        """Starts the actors, and subscribes to the queues that all nodes share."""
        session = self._session
        self._tasks |= {asyncio.create_task(supervisor.run()) for supervisor in self._supervisors.values()}
        for role in ("gateway", "callback"):
            queue = topology.answers_queue(role, self._session_id)
            await session.declare_exclusive_queue(queue)
            await session.subscribe(queue, self._supervisors[role].receive, _ANSWERS_PREFETCH)
            self._open_shortcut(role, queue, _ANSWERS_PREFETCH)
        for role, queue, prefetch in _INTAKE:
            if role == "gateway" or not commands_only:
                self._intake.append(await session.subscribe(queue, self._supervisors[role].receive, prefetch))
        if not commands_only:
            self._open_shortcut("executor", topology.EXECUTOR_QUEUE, _OWN_ORDERS)

    def trouble(self) -> str | None:
        failures = (
            f"{role}: {failure}" for role, s in self._supervisors.items() if (failure := s.recent_failure)
        )
        return self._watch.trouble() or self._publisher.trouble() or next(failures, None)

    async def caught_up(self) -> None:
        """Waits until every actor has taken a turn."""
        await asyncio.gather(*(supervisor.caught_up() for supervisor in self._supervisors.values()))

    async def broken(self) -> str:
        """Waits until this session can serve no longer, and returns why."""
        watchers = [asyncio.ensure_future(self._session.ended()), asyncio.ensure_future(self._watch.run())]
        try:
            causes = [*watchers, self._publisher.failure]
            await asyncio.wait(causes, return_when=asyncio.FIRST_COMPLETED)
            # The session's own reason comes first: the others may only be its consequences.
            return next(cause.result() for cause in causes if cause.done())
        finally:
            for watcher in watchers:
                watcher.cancel()

    async def gain(self, fences: Sequence[Fence]) -> None:
        async with self._changing_shards:
            await asyncio.gather(*(self._gain(fence) for fence in fences))

    async def drop(self, fences: Sequence[Fence]) -> None:
        """Stops serving shards that another node has taken."""
        async with self._changing_shards:
            await self._unsubscribe(self._stop_serving(fences, handing_over=False))

    async def hand_over(self, fences: Sequence[Fence], seconds: float) -> None:
        """Gives shards up once the turn in progress is acknowledged, so the next owner repeats little."""
        async with self._changing_shards:
            shards = self._stop_serving(fences, handing_over=True)
            await self._let_finish(topology.SHARDED_ROLES, seconds)
            await self._unsubscribe(shards)

    async def stop_taking_work(self, seconds: float) -> None:
        """Pauses the shared queues, lets what has arrived be committed, and hands over every shard."""
        self._close_shortcut(topology.EXECUTOR_QUEUE)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(subscription.pause() for subscription in self._intake))
                await self._let_finish(("gateway", "callback"), seconds / 4)
                await self._let_finish(("invoker",), seconds / 4)
                await self.hand_over(list(self.fences.values()), seconds / 4)

    async def finish_sending(self, seconds: float) -> None:
        # The executor has two turns: one to publish, and one to report.
        for roles in (("executor", "gateway", "callback"), ("executor",)):
            await self._let_finish(roles, seconds / 2)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._publisher.abandon()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._metrics.shards_owned.set(0)
        for shard in range(self._store.shard_count):
            self._metrics.hide_backlog(shard)

    async def _gain(self, fence: Fence) -> None:
        log.debug("shard_gained", shard=fence.shard, range_id=fence.range_id)
        self.fences[fence.shard] = fence
        self._metrics.shards_owned.set(len(self.fences))
        subscriptions = self._shard_subscriptions[fence.shard] = []
        for role in SHARD_HOLDERS:
            self._supervisors[role].gain(fence)
        for role in topology.SHARDED_ROLES:
            queue, receive = topology.shard_queue(role, fence.shard), self._supervisors[role].receive
            subscriptions.append(await self._session.subscribe(queue, receive, SHARD_PREFETCH))
        self._open_shortcut("invoker", topology.shard_queue("invoker", fence.shard), _OWN_EVENTS)

    def _open_shortcut(self, role: str, queue: str, max_unacknowledged: int) -> None:
        actor = self._supervisors[role]
        self._publisher.shortcuts[queue] = Shortcut(actor.receive, max_unacknowledged, actor.receive_soon)

    def _close_shortcut(self, queue: str) -> None:
        if shortcut := self._publisher.shortcuts.pop(queue, None):
            shortcut.give_up()

    def _stop_serving(self, fences: Sequence[Fence], *, handing_over: bool) -> list[int]:
        shards = [fence.shard for fence in fences if self.fences.get(fence.shard) == fence]
        for shard in shards:
            if not handing_over:
                log.warning("shard_lost", shard=shard, range_id=self.fences[shard].range_id)
            del self.fences[shard]
            self._close_shortcut(topology.shard_queue("invoker", shard))
            for role in SHARD_HOLDERS:
                self._supervisors[role].lose(ShardLost(shard, handing_over))
        self._metrics.shards_owned.set(len(self.fences))
        return shards

    async def _unsubscribe(self, shards: Sequence[int]) -> None:
        await asyncio.gather(
            *(each.close() for shard in shards for each in self._shard_subscriptions.pop(shard))
        )
        for role in topology.SHARDED_ROLES:
            self._supervisors[role].forget([topology.shard_queue(role, shard) for shard in shards])

    async def _let_finish(self, roles: Sequence[str], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(self._supervisors[role].caught_up() for role in roles))
                await self._publisher.flushed()

    def _wake_gateway(self) -> None:
        """Gives the gateway a turn. Any thread may call it."""
        with contextlib.suppress(RuntimeError):  # the work has outlasted the event loop
            self._loop.call_soon_threadsafe(self._supervisors["gateway"].receive, BackgroundWorkEnded())

    def _on_deposed(self, fence: Fence) -> None:
        task = asyncio.create_task(self.drop([fence]))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
