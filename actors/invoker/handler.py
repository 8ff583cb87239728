"""Runs the invoker's turns over all its shards, and publishes the orders and replies that they commit."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import structlog

from ...broker import topology
from ...broker.transport import Outgoing
from ...messages.codec import CONTENT_TYPES
from ...messages.internal import Answer, Changed, Item, Requested, WindowsChanged
from ...messages.states import OpenState
from ...rules.runs.effects import Input, Reply, Transition
from ...store.shard.writes import Fence, ShardWrite
from ...store.store import Store
from ..metrics import Metrics
from ..runtime import envelopes
from ..runtime.barrier import Barrier
from ..runtime.handler import Arrival, Effect, ShardLost
from ..runtime.membership import Membership
from ..runtime.sharded_writer import ShardedWriter, ShardTurn, WorkBatch
from .backlog_sync import DEFAULT_SYNC_SECONDS, BacklogSync
from .bulk_work import BulkWork, HeldMessages
from .bursts import PendingWork, fallen_due
from .pool_hints import hints_by_shard
from .pool_owner import PoolOwner
from .shard import InvokerShard
from .window_watch import WindowsCopy

log = structlog.get_logger()

Observer = Callable[[Transition], None]


class Invoker(ShardedWriter[InvokerShard]):
    def __init__(
        self,
        store: Store,
        metrics: Metrics,
        membership: Membership,
        *,
        sync_seconds: float = DEFAULT_SYNC_SECONDS,
        broker_is_durable: bool = True,
        observer: Observer | None = None,
        contains_faults: bool = False,
    ) -> None:
        """Makes an invoker whose `observer` sees every transition once it is durable.

        With `contains_faults`, a schedule on which the rules fail is set aside, and the others' turn goes on.
        """
        super().__init__(store, metrics, membership)
        self._sync_seconds = sync_seconds
        self._resent: list[OpenState] = ["dispatching"] if broker_is_durable else ["dispatching", "queued"]
        self._observer = observer
        self._on_fault = self._set_aside if contains_faults else None
        self._latest_time = -math.inf
        self._pending_work = PendingWork()
        self._bulk = BulkWork()
        self._windows = WindowsCopy(store)

    def wake_time(self) -> float:
        if (work_time := self._pending_work.wake_time()) == -math.inf:
            return work_time
        prepared_times = (shard.upcoming.first_time() for shard in self._shards.values())
        own_time = min(work_time, self._bulk.wake_time(), self._windows.wake_time())
        return min(super().wake_time(), own_time, *prepared_times)

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        self._latest_time = max(self._latest_time, now)
        effects = super().take_turn(arrivals, now)
        asked_times = (shard.barrier.asked_time or now for shard in self._shards.values())
        self._metrics.verdict_wait.set(now - min(asked_times, default=now))
        self._metrics.bulk_waiting.set(len(self._bulk.waiting))
        return effects

    def _choose(self, delivered: list[WorkBatch], now: float) -> list[WorkBatch]:
        if any(batch.items and type(batch.items[0]) is WindowsChanged for batch in delivered):
            self._windows.expire()
        self._windows.refresh(now)
        self._metrics.windows.windows = self._windows.windows
        # Shards alternate, so that a commit covers neighbouring names, whose rows share their pages.
        rounds = zip_longest(*(fallen_due(s.upcoming, number, now) for number, s in self._shards.items()))
        due = (work_batch for work_batches in rounds for work_batch in work_batches if work_batch)
        self._pending_work.add(delivered, due, now)
        work_batches = self._pending_work.take(now)
        for shard in self._shards.values():
            shard.burst_seconds = self._pending_work.burst_seconds
        return work_batches

    def _decide(self, turns: dict[int, ShardTurn], now: float) -> None:
        super()._decide(turns, now)
        for number, key, inputs in self._bulk.take(now):
            shard = self._shards[number]
            if number not in turns:
                turns[number] = ShardTurn(shard.fence, now)
                shard.begin_turn(now)
            shard.apply_bulk(key, inputs, turns[number], now)
        for number, turn in turns.items():
            self._shards[number].end_turn(turn, now)

    def _open(self, fence: Fence, now: float) -> InvokerShard:
        self._pending_work.forget(fence.shard, keep_deliveries=True)
        self._bulk.forget(fence.shard, keep_requests=True)
        self._windows.expire()
        earlier = self._shards.get(fence.shard)
        backlog = BacklogSync(self._store, fence.shard, self._sync_seconds, self._metrics, now)
        return InvokerShard(
            self._store,
            fence,
            backlog,
            Barrier(fence.shard, self._membership, now),
            self._bulk,
            earlier.held if earlier else HeldMessages(),
            self._resent,
            self._on_fault,
            now,
            windows=self._windows,
            pools=PoolOwner(self._store, fence.shard, self._metrics.pools, now),
            has_clock_jumped_back=now < self._latest_time,
            keeps_transitions=self._observer is not None,
        )

    def _close(self, lost: ShardLost, now: float) -> None:
        shard = self._shards[lost.shard]
        if lost.handing_over:
            write = ShardWrite(shard.fence, now)
            shard.backlog.sync_time = now
            shard.backlog.add_to(write, [], now)
            if write.size and not self._commit([write]):
                shard.backlog.committed()
        self._metrics.hide_backlog(lost.shard)
        shard.pools.close()
        self._pending_work.forget(lost.shard, keep_deliveries=False)
        self._bulk.forget(lost.shard, keep_requests=False)
        super()._close(lost, now)

    def _follow_up(self, turns: Sequence[tuple[InvokerShard, ShardTurn]], now: float) -> list[Outgoing]:
        # Any executor serves any shard, so all their orders travel together.
        orders = [order for shard, _ in turns for order in shard.pending_effects.orders]
        messages = list(envelopes.batches(topology.EXECUTOR_QUEUE, 0, orders))
        messages += self._tell_of_pools([shard for shard, _ in turns], now)
        answers: dict[str, list[Item]] = {}
        for shard, _ in turns:
            messages += _onward(shard)
            messages += envelopes.to_owners(shard.pending_effects.follows, self._store.shard_count)
            messages += shard.window_commands.take_messages(shard.window_watch.take_news())
            messages += self._answer(shard.pending_effects.replies, answers)
            for (namespace, backend), measures in shard.pending_effects.measures.items():
                self._metrics.record(namespace, backend, measures)
            if self._observer:
                for transition in shard.transitions:
                    self._observer(transition)
        for queue, items in answers.items():
            messages += envelopes.batches(queue, 0, items, mandatory=False)
        return messages

    def _tell_of_pools(self, shards: Sequence[InvokerShard], now: float) -> list[Outgoing]:
        """Returns the hints for other nodes. Those for this node's shards need not pass the broker."""
        changes = [change for shard in shards for change in shard.pending_effects.pool_changes]
        effects = [its for shard in shards for its in shard.pools.committed()]
        questions = [question for its in effects for question in its.questions]
        messages = list(envelopes.batches(topology.EXECUTOR_QUEUE, 0, questions, mandatory=False))
        for number, hints in hints_by_shard(changes, effects, self._store.shard_count).items():
            if number in self._shards:
                self._pending_work.add([WorkBatch(number, hints)], (), now)
            else:
                messages += envelopes.batches(
                    topology.shard_queue("invoker", number), number, hints, mandatory=False
                )
        return messages

    def _set_aside(self, key: str, inputs: Sequence[Input], turn: ShardTurn, error: Exception) -> None:
        """Keeps a failed schedule's requests as dead letters. All else comes again from the store."""
        log.error("step_failed", schedule=key, exc_info=error)
        self._metrics.step_faults.inc()
        cause = f"the invoker failed on {key}: {error!r}"
        requests = [item for item in inputs if isinstance(item, Requested)]
        for message in envelopes.to_invoker(turn.write.fence.shard, requests):
            dead = envelopes.dead_letter(
                message.body, message.content_type, message.routing_key, cause, self._metrics
            )
            turn.messages.append(dead)

    def _answer(
        self, replies: Sequence[tuple[Requested, Reply]], answers: dict[str, list[Item]]
    ) -> Iterator[Outgoing]:
        """Adds to `answers`, and yields a dead letter for each refusal that nobody waits for."""
        for requested, reply in replies:
            if ticket := requested.ticket:
                answers.setdefault(ticket.queue, []).append(Answer(ticket.pending_id, ticket.position, reply))
            elif requested.original:
                encoding, body = requested.original
                error = reply["error"]["message"]
                letter = envelopes.dead_letter(
                    body, CONTENT_TYPES[encoding], topology.COMMANDS, error, self._metrics
                )
                yield envelopes.from_sender(letter, requested.by, self._store.identities.signer)


def _onward(shard: InvokerShard) -> Iterator[Outgoing]:
    """Yields what the shard's generator and monitor must be told."""
    number, effects = shard.fence.shard, shard.pending_effects
    for_monitor = shard.markers_for_monitor + ([Changed()] if effects.has_dirty_marks else [])
    yield from envelopes.batches(topology.shard_queue("generator", number), number, effects.for_generator)
    yield from envelopes.batches(topology.shard_queue("monitor", number), number, for_monitor)
