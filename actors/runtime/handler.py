"""An actor's handler takes turns: arrivals and the time go in, effects come out."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from ...broker.transport import Delivery, Outgoing, Receipt
from ...store.shard.writes import Fence


class ShardGained(Struct, frozen=True):
    """Serve this shard, from the store alone. Sent again after any break in serving it."""

    fence: Fence


class ShardLost(Struct, frozen=True):
    shard: int
    # The fence still holds, so there is time for a last write.
    handing_over: bool = False


class Confirmed(Struct, frozen=True):
    """The receipts for a Send that had a token."""

    token: object
    receipts: Sequence[Receipt]


class Send(Struct, frozen=True):
    """Publish, then acknowledge.

    Without a token, a mandatory message is published until it is confirmed, and only then is anything
    acknowledged. One that is unroutable ends the session. With a token, the handler is told the receipts.
    """

    messages: Sequence[Outgoing] = ()
    acks: Sequence[Delivery] = ()
    token: object = None
    # Not before the earlier messages to its queue are confirmed, since a refused one is published again.
    keeps_order: bool = False


class Deposed(Struct, frozen=True):
    """The store refused this fence: another node has the shard."""

    fence: Fence


Arrival = Delivery | Confirmed | ShardGained | ShardLost
Effect = Send | Deposed


class Handler(Protocol):
    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        """A handler that raises is discarded, and a new one gets the same deliveries."""

    def wake_time(self) -> float:
        """When it wants a turn even if nothing arrives. Infinity for never."""
