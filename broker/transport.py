"""Defines what Dueline needs of a broker. RabbitMQ provides it, and so does the in-process transport."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

ExchangeKind = Literal["direct", "fanout", "topic"]
Outcome = Literal["confirmed", "unroutable", "rejected", "unknown"]


class BrokerError(Exception):
    """The broker could not be reached, or refused. The text never holds a password."""


class BrokerRefusal(BrokerError):
    """The broker answered no: wrong credentials, no permission, no such queue, or a locked one."""


class NotFound(BrokerRefusal):
    """There is no such queue or exchange."""


class Forbidden(BrokerRefusal):
    """The user lacks a permission on that queue or exchange."""


class Outgoing(Struct, frozen=True, gc=False):
    """A message to publish. It is always persistent."""

    exchange: str
    routing_key: str
    body: bytes
    content_type: str | None = None
    type: str | None = None
    message_id: str | None = None
    correlation_id: str | None = None
    reply_to: str | None = None
    headers: Mapping[str, str | int] | None = None
    priority: int | None = None
    mandatory: bool = True
    # A session with RabbitMQ sets it on what goes to one of Dueline's inboxes.
    user_id: str | None = None


class Delivery(Struct, frozen=True, eq=False):
    """A message received. It returns to its queue unless it is acknowledged."""

    queue: str
    body: bytes
    subscription: "Subscription"
    tag: int
    content_type: str | None = None
    type: str | None = None
    correlation_id: str | None = None
    reply_to: str | None = None
    headers: Mapping[str, object] | None = None
    # Set when the AMQP properties could not be read: says what was wrong with them.
    damage: str | None = None
    message_id: str | None = None
    # The publisher's user, which the broker has validated.
    user_id: str | None = None


class Receipt(NamedTuple):
    """What became of a publish, and when that was learnt. After "unknown" it may or may not have arrived."""

    outcome: Outcome
    time: float


class QueueDepth(NamedTuple):
    ready: int
    consumers: int


class Subscription(Protocol):
    def ack(self, tags: Iterable[int]) -> None:
        """Acknowledges these deliveries, and never blocks or raises. After a close it does nothing."""

    async def pause(self) -> None:
        """Stops new deliveries. Those already made can still be acknowledged."""

    async def close(self) -> None:
        """Returns what is unacknowledged to the queue. Never raises."""


class Session(Protocol):
    """A connection to the broker, used from one event loop. It never reconnects: its owner opens another."""

    async def declare_exchange(self, name: str, kind: ExchangeKind) -> None: ...

    async def declare_queue(self, name: str, arguments: Mapping[str, str | int]) -> None:
        """Declares a durable queue. One that exists with other arguments is a BrokerRefusal."""

    async def declare_exclusive_queue(self, name: str) -> None:
        """Declares a queue that goes away with this session."""

    async def bind(self, queue: str, exchange: str, routing_key: str = "") -> None: ...

    async def bind_transient_fanout(self, fanout: str, exchange: str, routing_key: str) -> None:
        """Declares a fanout exchange that is not durable, and feeds it from `exchange`."""

    async def depth(self, queue: str) -> QueueDepth | None:
        """Returns None if there is no such queue. From RabbitMQ 4.2.6, even its reader can be Forbidden."""

    async def fetch(self, queue: str) -> tuple[Delivery, int] | None:
        """Takes the first message, if any, and counts those behind it. Close the delivery's subscription."""

    async def check_publishing(self, message: Outgoing, timeout_seconds: float) -> None:
        """Raises BrokerError if the broker would forbid this publish or block it. Nothing is published."""

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        """Returns each message's receipt by the time-out, and never raises. Each destination keeps order."""

    async def subscribe(self, queue: str, receive: Callable[[Delivery], None], prefetch: int) -> Subscription:
        """Calls `receive` in the queue's order. If the broker ends the subscription, the session ends."""

    async def ended(self) -> str:
        """Waits until the session can no longer be used, and returns the reason."""

    async def close(self) -> None:
        """Flushes acknowledgements and ends the session, in bounded time. Never raises."""


class Transport(Protocol):
    async def connect(self, name: str) -> Session:
        """Opens a session, which the management UI shows as `name`. Raises BrokerError."""


def acknowledge(deliveries: Iterable[Delivery]) -> None:
    tags: dict[Subscription, list[int]] = {}
    for delivery in deliveries:
        tags.setdefault(delivery.subscription, []).append(delivery.tag)
    for subscription, its_tags in tags.items():
        subscription.ack(its_tags)
