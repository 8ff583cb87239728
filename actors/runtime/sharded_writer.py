"""Commits one fenced transaction a turn, over all the shards concerned, for the invoker and the monitor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from ...broker.topology import shard_of_queue
from ...broker.transport import Delivery, Outgoing
from ...messages.internal import Item
from ...store.shard.writes import Fence, ShardWrite
from ...store.store import Store
from ..metrics import Metrics
from . import envelopes
from .handler import Arrival, Confirmed, Deposed, Effect, Send, ShardGained, ShardLost
from .membership import Membership
from .outbox_relay import OutboxRelay, SentNotice


class WorkBatch(NamedTuple):
    """Holds items for one shard, and what to acknowledge and publish once they are applied."""

    shard: int
    items: Sequence[Item]
    delivery: Delivery | None = None
    messages: Sequence[Outgoing] = ()


class ShardTurn:
    """Collects what one turn reads, writes and sends for one shard."""

    def __init__(self, fence: Fence, now: float) -> None:
        self.write = ShardWrite(fence, now)
        self.deliveries: list[Delivery] = []
        self.items: list[Item] = []
        self.messages: list[Outgoing] = []
        self.work_batches: list[WorkBatch] = []
        # Set when it may answer somebody although it neither writes nor acknowledges.
        self.needs_fence = False


class ShardWork(Protocol):
    fence: Fence
    outbox_relay: OutboxRelay

    def wake_time(self) -> float: ...

    def decide(self, turn: ShardTurn, now: float) -> None:
        """Adds to the turn's write."""

    def committed(self, turn: ShardTurn, now: float) -> None: ...


Shard = TypeVar("Shard", bound=ShardWork)


class ShardedWriter(ABC, Generic[Shard]):
    """Decides, commits, publishes and acknowledges. Nothing is acknowledged before its fence is checked."""

    def __init__(self, store: Store, metrics: Metrics, membership: Membership) -> None:
        self._membership = membership
        self._store = store
        self._metrics = metrics
        self._shards: dict[int, Shard] = {}

    @abstractmethod
    def _open(self, fence: Fence, now: float) -> Shard: ...

    @abstractmethod
    def _follow_up(self, turns: Sequence[tuple[Shard, ShardTurn]], now: float) -> list[Outgoing]:
        """Records what has committed in the metrics, and returns what to publish because of it."""

    def _choose(self, delivered: list[WorkBatch], now: float) -> list[WorkBatch]:
        """Returns what this turn applies."""
        return delivered

    def _decide(self, turns: dict[int, ShardTurn], now: float) -> None:
        for number, turn in turns.items():
            self._shards[number].decide(turn, now)

    def _close(self, lost: ShardLost, now: float) -> None:
        del self._shards[lost.shard]

    def wake_time(self) -> float:
        return min((shard.wake_time() for shard in self._shards.values()), default=math.inf)

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        self._membership.begin_turn()
        turns = self._sort(arrivals, now)
        self._decide(turns, now)
        stale = self._commit(
            [t.write for t in turns.values() if t.write.size or t.deliveries or t.needs_fence]
        )

        effects: list[Effect] = [Deposed(fence) for fence in stale]
        for fence in stale:
            self._close(ShardLost(fence.shard), now)
            del turns[fence.shard]
        done = [(self._shards[number], turn) for number, turn in turns.items()]
        for shard, turn in done:
            shard.committed(turn, now)
        messages = self._follow_up(done, now) + [message for _, turn in done for message in turn.messages]
        acks = [delivery for _, turn in done for delivery in turn.deliveries]
        if messages or acks:
            effects.append(Send(messages, acks))
        return effects + [send for shard, _ in done for send in shard.outbox_relay.send(now)]

    def _commit(self, writes: Sequence[ShardWrite]) -> list[Fence]:
        if not writes:
            return []
        with self._metrics.commit_seconds.time():
            stale = self._store.commit(writes)
        self._metrics.commit_rows.observe(sum(write.size for write in writes))
        self._metrics.fence_rejections.inc(len(stale))
        return stale

    def _sort(self, arrivals: Sequence[Arrival], now: float) -> dict[int, ShardTurn]:
        """Opens and closes shards, and returns the turn's work for each shard that has any."""
        shards = self._shards
        for arrival in arrivals:
            if isinstance(arrival, ShardGained):
                shards[arrival.fence.shard] = self._open(arrival.fence, now)
            elif isinstance(arrival, ShardLost) and arrival.shard in shards:
                self._close(arrival, now)
        turns = {number: ShardTurn(s.fence, now) for number, s in shards.items() if s.wake_time() <= now}

        def turn_of(number: int) -> ShardTurn:
            return turns.get(number) or turns.setdefault(number, ShardTurn(shards[number].fence, now))

        delivered = []
        for arrival in arrivals:
            if isinstance(arrival, Delivery) and (number := shard_of_queue(arrival.queue)) in shards:
                dead: list[Outgoing] = []
                batch = envelopes.open_batch(arrival, dead, self._metrics)
                delivered.append(WorkBatch(number, batch.items if batch else (), arrival, dead))
            elif isinstance(arrival, Confirmed) and isinstance(arrival.token, SentNotice):
                outbox_relay, notices = arrival.token
                if outbox_relay.shard in shards and shards[outbox_relay.shard].outbox_relay is outbox_relay:
                    outbox_relay.on_confirmed(notices, arrival, turn_of(outbox_relay.shard).write, now)
        for work_batch in self._choose(delivered, now):
            turn = turn_of(work_batch.shard)
            turn.work_batches.append(work_batch)
            turn.items += work_batch.items
            turn.messages += work_batch.messages
            if work_batch.delivery:
                turn.deliveries.append(work_batch.delivery)
        return turns
