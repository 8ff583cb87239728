"""Defines an actor's handler. In each turn, arrivals and the time go in, and effects come out."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from ...broker.transport import Delivery, Outgoing, Receipt
from ...store.shard.writes import Fence


class ShardGained(Struct, frozen=True):
    """Tells a handler to serve a shard from the store alone. It comes again after any break in serving."""

    fence: Fence


class ShardLost(Struct, frozen=True):
    shard: int
    # The fence still holds, so there is time for a last write.
    handing_over: bool = False


class Confirmed(Struct, frozen=True):
    """Carries the receipts for a Send that had a token."""

    token: object
    receipts: Sequence[Receipt]


class BackgroundWorkEnded(Struct, frozen=True):
    """Gives the gateway a turn, since a query or a declaration may have a result."""


class Send(Struct, frozen=True):
    """Asks for messages to be published, and then for deliveries to be acknowledged.

    Without a token, a mandatory message is published until it is confirmed, and only then is anything
    acknowledged. One that is unroutable ends the session. With a token, the handler is told the receipts.
    """

    messages: Sequence[Outgoing] = ()
    acks: Sequence[Delivery] = ()
    token: object = None
    # Not before the earlier messages to its queue are confirmed, since a refused one is published again.
    keeps_order: bool = False
    # Its batches may be repeated and overtake others, and the invoker is expected to apply them at once.
    is_urgent: bool = False
    # Urgent batches that nobody waits for. They share the invoker's next turn, if that comes in a moment.
    can_wait: bool = False


class Deposed(Struct, frozen=True):
    """Reports that the store refused this fence, because another node has the shard."""

    fence: Fence


Arrival = Delivery | Confirmed | ShardGained | ShardLost | BackgroundWorkEnded
Effect = Send | Deposed


class Handler(Protocol):
    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        """Returns what to do. A handler that raises is discarded, and a new one gets its deliveries."""

    def wake_time(self) -> float:
        """Returns when it wants a turn even if nothing arrives, or infinity for never."""
