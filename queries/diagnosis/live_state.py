"""Looks up what the ledger does not record: the broker's queues, and which shards have a live owner."""

from collections.abc import Callable

from ...broker import topology
from ...broker.transport import QueueDepth
from ...messages.definition import Definition
from ...store.store import Store

# Takes a queue's full name, and gives None if there is no such queue. It may raise BrokerError.
DepthOf = Callable[[str], QueueDepth | None]


def queue_name(definition: Definition) -> str:
    return (
        definition.queue
        if definition.capabilities.workers_own_queue
        else topology.work_queue(definition.queue)
    )


def unowned_shards(store: Store) -> list[int]:
    live = set(store.leases.live_nodes())
    return [row.shard for row in store.leases.shards() if row.owner not in live]
