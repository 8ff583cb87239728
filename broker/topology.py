"""Names and declares Dueline's exchanges and queues. A queue's arguments can never change under its name."""

import asyncio
from typing import Literal

from .transport import BrokerRefusal, ExchangeKind, Session

COMMANDS = "dueline.commands"
EVENTS = "dueline.events"
STARTS = "dueline.starts"
CONTROL = "dueline.control"
NOTICES = "dueline.notices"
LOGS = "dueline.logs"
# The default exchange, which routes to the queue that the routing key names.
DIRECT = ""

GATEWAY_QUEUE = "dueline.gateway"
CALLBACK_QUEUE = "dueline.callback"
EXECUTOR_QUEUE = "dueline.executor"
DEAD_QUEUE = "dueline.dead"
REPLIES_QUEUE = "dueline.replies"
ALERTS_QUEUE = "dueline.alerts"
FAILURES_QUEUE = "dueline.failures"
RECENT_QUEUE = "dueline.recent"
OWNER_QUEUE = "dueline.owner"
CELERY_QUEUE = "dueline.celery"
LOGS_QUEUE = "dueline.logs"
# The queues that `dueline notify` reads, each with the routing keys of the notices that it gets.
PAGE_QUEUES = {ALERTS_QUEUE: ("sla.#",), FAILURES_QUEUE: ("run.#", "schedule.paused.#")}

CELERY_EVENTS = "celeryev"
CELERY_CONTROL = "celery.pidbox"
# Leads from `dueline.control` to Celery's. No queue's name has a colon.
REVOKE_KEY = "celery:revoke"
_CELERY_EVENT_KEYS = ("task.multi", "task.started", "task.succeeded", "task.failed", "task.revoked")

# The exchanges that outsiders publish to.
INBOXES = frozenset((COMMANDS, EVENTS, LOGS))
EXCHANGE_OF_QUEUE = {GATEWAY_QUEUE: COMMANDS, CALLBACK_QUEUE: EVENTS}
# How many messages each of these keeps, since they may have no reader.
KEPT_NEWEST = {REPLIES_QUEUE: 1_000, ALERTS_QUEUE: 100_000, FAILURES_QUEUE: 100_000, RECENT_QUEUE: 1_000}
# RabbitMQ 4 lets priorities above 4 overtake the rest of a quorum queue.
REGULAR_PRIORITY = 5

ERROR_HEADER = "x-dueline-error"
ORIGIN_HEADER = "x-dueline-origin"
# In this one a node vouches for the sender of a message that it passes on or keeps.
SENDER_HEADER = "x-dueline-sender"
# A command with this header also gets a message of this type from each node that is not ready.
TROUBLE_HEADER = "x-dueline-trouble"
TROUBLE_TYPE = "dueline.trouble"

ShardedRole = Literal["generator", "invoker", "monitor"]
SHARDED_ROLES: tuple[ShardedRole, ...] = ("generator", "invoker", "monitor")

_EXCHANGES: dict[str, ExchangeKind] = {
    COMMANDS: "fanout",
    EVENTS: "fanout",
    STARTS: "direct",
    CONTROL: "direct",
    NOTICES: "topic",
}

# RabbitMQ 4 drops a message after 20 deliveries by default, and each crash of a consumer counts as one.
# "No limit" is written differently in 3.10, so the limit is one that is never reached.
_KEPT: dict[str, str | int] = {"x-queue-type": "quorum", "x-delivery-limit": 1_000_000_000}
DELIVERY_LIMIT = 1_000
_DEAD_LETTERED: dict[str, str | int] = {
    "x-queue-type": "quorum",
    "x-delivery-limit": DELIVERY_LIMIT,
    "x-dead-letter-exchange": DIRECT,
    "x-dead-letter-routing-key": DEAD_QUEUE,
    "x-dead-letter-strategy": "at-least-once",
    "x-overflow": "reject-publish",
}
# Classic, since all quorum queues of a broker share one write-ahead log, where a flood would delay starts.
_LOGS: dict[str, str | int] = {
    "x-queue-type": "classic",
    "x-max-length": 100_000,
    "x-max-length-bytes": 128 * 1024 * 1024,
    "x-overflow": "reject-publish",
}


def _newest(count: int) -> dict[str, str | int]:
    return {**_KEPT, "x-max-length": count, "x-overflow": "drop-head"}


def work_queue(queue: str) -> str:
    return f"dueline.work.{queue}"


def shard_queue(role: ShardedRole, shard: int) -> str:
    return f"dueline.{role}.{shard}"


def shard_of_queue(queue: str) -> int:
    return int(queue.rpartition(".")[2])


def answers_queue(role: str, session_id: str) -> str:
    """Returns the queue in which one node's gateway or callback actor gets the invokers' answers."""
    return f"dueline.answers.{role}.{session_id}"


def probe_queue(session_id: str) -> str:
    """Returns the queue to which one node publishes to learn whether the broker takes publishes."""
    return f"dueline.probe.{session_id}"


def trouble_queue(session_id: str) -> str:
    """Returns the queue in which a node that is not ready gets a copy of each command."""
    return f"dueline.trouble.{session_id}"


def is_exclusive(queue: str) -> bool:
    """Says whether the name is of a queue that goes away with its connection."""
    return queue.startswith(("dueline.answers.", "dueline.client.", "dueline.worker.", "amq."))


def carries_only_batches(queue: str) -> bool:
    prefixes = tuple(f"dueline.{role}." for role in (*SHARDED_ROLES, "answers"))
    return queue == EXECUTOR_QUEUE or queue.startswith(prefixes)


def carries_only_hints(queue: str) -> bool:
    """Says whether the queue's reader also finds in the store all that it is told."""
    return queue.startswith(("dueline.generator.", "dueline.monitor."))


def takes_replies(queue: str) -> bool:
    """Says whether `reply_to` may name the queue. It must not lend an outsider the node's permissions."""
    own = (GATEWAY_QUEUE, CALLBACK_QUEUE, DEAD_QUEUE, *PAGE_QUEUES, RECENT_QUEUE, OWNER_QUEUE, CELERY_QUEUE)
    return not (
        queue in (*own, LOGS_QUEUE) or queue.startswith(work_queue("")) or carries_only_batches(queue)
    )


class ForeignVirtualHost(BrokerRefusal):
    """The virtual host belongs to another store."""


async def claim_virtual_host(session: Session, store_id: str) -> None:
    """Marks the virtual host as this store's, or raises ForeignVirtualHost.

    An empty queue has the store's id in an argument, and the broker refuses to declare it with another.
    """
    arguments = {**_newest(1), "x-dead-letter-exchange": DIRECT, "x-dead-letter-routing-key": store_id}
    try:
        await session.declare_queue(OWNER_QUEUE, arguments)
    except BrokerRefusal as refusal:
        if "x-dead-letter-routing-key" not in str(refusal):
            raise
        raise ForeignVirtualHost(
            "this virtual host belongs to another store. Give each installation a virtual host of its own, "
            "or, if that store is gone for good, delete the virtual host's dueline.* queues"
        ) from None


async def declare_topology(session: Session, shard_count: int) -> None:
    await declare_shared(session)
    queues = [shard_queue(role, shard) for role in SHARDED_ROLES for shard in range(shard_count)]
    await asyncio.gather(*(session.declare_queue(queue, _DEAD_LETTERED) for queue in queues))


async def declare_shared(session: Session) -> None:
    """Declares all but the shards' queues."""
    for exchange, kind in _EXCHANGES.items():
        await session.declare_exchange(exchange, kind)
    await session.declare_queue(DEAD_QUEUE, _KEPT)
    inboxes = [GATEWAY_QUEUE, CALLBACK_QUEUE, EXECUTOR_QUEUE]
    await asyncio.gather(
        *(session.declare_queue(queue, _DEAD_LETTERED) for queue in inboxes),
        *(session.declare_queue(queue, _newest(length)) for queue, length in KEPT_NEWEST.items()),
        session.declare_queue(CELERY_QUEUE, _newest(1_000_000)),
    )
    await session.bind(GATEWAY_QUEUE, COMMANDS)
    await session.bind(CALLBACK_QUEUE, EVENTS)
    for queue, keys in PAGE_QUEUES.items():
        for key in keys:
            await session.bind(queue, NOTICES, key)
    await session.bind(RECENT_QUEUE, NOTICES, "#")


async def declare_event_inbox(session: Session) -> None:
    """Declares the way in for events, for a job that reports before any node has set up the virtual host."""
    await session.declare_exchange(EVENTS, _EXCHANGES[EVENTS])
    await session.declare_queue(CALLBACK_QUEUE, _DEAD_LETTERED)
    await session.bind(CALLBACK_QUEUE, EVENTS)


async def declare_log_inbox(session: Session) -> None:
    """Declares the way in for logs. It is not in `declare_shared`, since a node must work on without it."""
    await session.declare_exchange(LOGS, "fanout")
    await session.declare_queue(LOGS_QUEUE, _LOGS)
    await session.bind(LOGS_QUEUE, LOGS)


async def declare_work_queue(session: Session, queue: str) -> None:
    """Declares and binds a work queue. One that an operator declared first keeps its own arguments."""
    if await session.depth(work_queue(queue)) is None:
        await session.declare_queue(work_queue(queue), _DEAD_LETTERED)
    await session.bind(work_queue(queue), STARTS, queue)


async def link_celery(session: Session) -> None:
    """Declares Celery's two exchanges as Celery does. Its queues are left to it, which knows their arguments.

    Revocations go through a binding, because a publish to an exchange that is missing or forbidden would
    close the channel that all starts share.
    """
    await session.bind_transient_fanout(CELERY_CONTROL, CONTROL, REVOKE_KEY)
    await session.declare_exchange(CELERY_EVENTS, "topic")
    for key in _CELERY_EVENT_KEYS:
        await session.bind(CELERY_QUEUE, CELERY_EVENTS, key)
