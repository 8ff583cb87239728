"""Reads outsiders' messages, forwards them and collects the replies, for the gateway and the callback."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from ...broker import topology
from ...broker.transport import Delivery, Outgoing
from ...messages.codec import CONTENT_TYPES, Encoding, decode_request, encode, encode_again, encoding_of
from ...messages.definition import Definition
from ...messages.errors import Refusal
from ...messages.identities import Principal
from ...messages.internal import BATCH_TYPE, Answer, Item, Marker, Requested, Ticket
from ...messages.names import shard_of
from ...messages.replies import failure
from ...rules.runs.effects import Reply
from ..metrics import Metrics
from . import envelopes
from .handler import Arrival, Effect, Send
from .senders import Senders

REPLY_SECONDS = 15.0
# While workers wait for answers, the invoker puts off no events. Commands keep their order, so never hurry.
_URGENT_SECONDS = 0.1
# Under the broker's cap of 16 MiB on a message.
MAX_REPLY_BYTES = 15 * 1024 * 1024
TOO_LARGE = failure("too_large", "the reply would be over 15 MiB; ask for less at a time")


class PendingRequest:
    """Holds one outsider's message until each of its items has a reply."""

    def __init__(
        self, name: str, delivery: Delivery, encoding: Encoding, body: object, sender: Principal
    ) -> None:
        self.name = name
        self.sender = sender
        self.delivery = delivery
        self.encoding = encoding
        self.is_list = isinstance(body, list)
        self.items: list[Any] = body if isinstance(body, list) else [body]
        # A query's is kept encoded, which takes a fraction of the memory.
        self.replies: list[Reply | Raw | None] = [None] * len(self.items)
        self.awaited: set[int] = set()
        # Items that must wait for the answers to those before them, each with its position.
        self.phases: deque[list[tuple[int, Any]]] = deque()
        self.deadline = math.inf
        self.acknowledged = False

    def drop_large_replies(self) -> None:
        """Makes the whole reply fit, by giving up the items that are over an equal share of it."""
        share = MAX_REPLY_BYTES // len(self.replies)
        for position, reply in enumerate(self.replies):
            if reply and len(reply if isinstance(reply, Raw) else encode(reply, self.encoding)) >= share:
                self.replies[position] = TOO_LARGE


class Ingress(ABC):
    def __init__(
        self,
        exchange: str,
        answers_queue: str,
        name: str,
        shard_count: int,
        metrics: Metrics,
        senders: Senders,
    ) -> None:
        """Makes a handler, whose `name` must differ from any earlier one's on the same answers queue."""
        self._exchange = exchange
        self._answers_queue = answers_queue
        self._names = (f"{name}.{number}" for number in itertools.count())
        self._shard_count = shard_count
        self._metrics = metrics
        self._senders = senders
        self._pending: dict[str, PendingRequest] = {}  # by deadline
        self._forwards: dict[int, list[Item]] = {}
        self._messages: list[Outgoing] = []
        self._acks: list[Delivery] = []
        self._is_urgent = False
        self._urgent_until = -math.inf

    @abstractmethod
    def _plan(self, pending: PendingRequest, now: float) -> None:
        """Refuses the bad items, and puts the others in phases."""

    @abstractmethod
    def _perform(self, pending: PendingRequest, position: int, planned: Any, now: float) -> None: ...

    @abstractmethod
    def _pass_marker(self, shard: int, marker: Marker, queue: str) -> None: ...

    def _decode(self, body: bytes, encoding: Encoding) -> object:
        return decode_request(body, encoding)

    def wake_time(self) -> float:
        return self._first_deadline()

    def _first_deadline(self) -> float:
        return next((pending.deadline for pending in self._pending.values()), math.inf)

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        self._senders.begin_turn()
        for arrival in arrivals:
            if isinstance(arrival, Delivery):
                (self._read_batch if arrival.type == BATCH_TYPE else self._receive)(arrival, now)
        self._after_arrivals(now)
        if self._pending and self._exchange == topology.EVENTS:
            self._urgent_until = now + _URGENT_SECONDS
        self._is_urgent = now < self._urgent_until <= now + _URGENT_SECONDS
        return self._flush()

    def _flush(self) -> list[Effect]:
        """Returns all that has been collected to publish and acknowledge, and starts afresh."""
        forwards = [
            out for shard, items in self._forwards.items() for out in envelopes.to_invoker(shard, items)
        ]
        send = Send(forwards + self._messages, self._acks, is_urgent=self._is_urgent)
        self._forwards, self._messages, self._acks = {}, [], []
        return [send] if send.messages or send.acks else []

    def _after_arrivals(self, now: float) -> None:
        """Does what is due once a turn's arrivals have been read."""
        while self._first_deadline() <= now:
            self._expire(next(iter(self._pending.values())), now)

    def _expire(self, pending: PendingRequest, now: float) -> None:
        self._finish(pending)

    def _forward(
        self,
        pending: PendingRequest,
        position: int,
        key: str,
        request: Any,
        definition: Definition | None = None,
        original: tuple[Encoding, bytes] | None = None,
        by: str | None = None,
    ) -> None:
        ticket = None
        if pending.delivery.reply_to:
            ticket = Ticket(self._answers_queue, pending.name, position)
            pending.awaited.add(position)
        self._route(Requested(key, request, ticket, definition, original, by))

    def _route(self, requested: Requested) -> None:
        self._forwards.setdefault(shard_of(requested.key, self._shard_count), []).append(requested)

    def _refuse(
        self, pending: PendingRequest, position: int, refusal: Refusal, *, keep: bool = False
    ) -> None:
        """Refuses an item. It becomes a dead letter if nobody will hear of that, or if `keep` says so."""
        pending.replies[position] = failure(refusal.code, str(refusal))
        if refusal.code == "denied":
            self._metrics.denials.inc()
        if (keep and pending.sender.may_do_everything) or not pending.delivery.reply_to:
            body = self._body_of(pending, position)
            content_type = CONTENT_TYPES[pending.encoding]
            letter = envelopes.dead_letter(body, content_type, self._exchange, str(refusal), self._metrics)
            self._messages.append(
                envelopes.from_sender(letter, pending.sender.identity, self._senders.signer)
            )

    def _body_of(self, pending: PendingRequest, position: int) -> bytes:
        if pending.is_list:
            try:
                return encode_again(pending.items[position], pending.encoding)
            except (ValueError, RecursionError):
                pass  # too deeply nested to be written again, so the whole list stands for it
        return pending.delivery.body

    def _receive(self, delivery: Delivery, now: float) -> None:
        encoding: Encoding = "json"
        try:
            if delivery.damage:
                raise Refusal(f"AMQP properties: {delivery.damage}")
            if delivery.reply_to and not topology.takes_replies(delivery.reply_to):
                raise Refusal("reply_to: names one of Dueline's own queues")
            encoding = encoding_of(delivery.content_type)
            sender = self._senders.of(delivery, now)
            body = self._decode(delivery.body, encoding)
        except Refusal as refusal:
            self._messages.append(envelopes.dead_delivery(delivery, str(refusal), self._metrics))
            self._reply(delivery, encode(failure(refusal.code, str(refusal)), encoding), encoding)
            self._acks.append(delivery)
            return
        self._begin(PendingRequest(next(self._names), delivery, encoding, body, sender), now)

    def _begin(self, pending: PendingRequest, now: float) -> None:
        pending.deadline = now + REPLY_SECONDS
        self._pending[pending.name] = pending
        self._plan(pending, now)
        self._go_on(pending, now)

    def _read_batch(self, delivery: Delivery, now: float) -> None:
        self._acks.append(delivery)
        batch = envelopes.open_batch(delivery, self._messages, self._metrics)
        if batch is None or not 0 <= batch.shard < self._shard_count:
            return
        for item in batch.items:
            if type(item) is Marker:
                self._pass_marker(batch.shard, item, delivery.queue)
            # Outsiders can send a batch to the shared queue, but not to this one.
            elif type(item) is Answer and delivery.queue == self._answers_queue:
                pending = self._pending.get(item.pending_id)
                if pending and item.position in pending.awaited:
                    pending.awaited.remove(item.position)
                    pending.replies[item.position] = pending.replies[item.position] or item.reply
                    if not pending.awaited:
                        self._go_on(pending, now)

    def _go_on(self, pending: PendingRequest, now: float) -> None:
        """Performs a request's next phases, until one must wait for answers."""
        while pending.phases and not pending.awaited:
            for position, planned in pending.phases.popleft():
                self._perform(pending, position, planned, now)
        self._conclude(pending)

    def _conclude(self, pending: PendingRequest) -> None:
        """Acknowledges a message that has been forwarded whole, and replies to one that has been answered."""
        if not pending.awaited:
            self._finish(pending)
        elif not pending.phases:
            self._acknowledge(pending)

    def _finish(self, pending: PendingRequest) -> None:
        del self._pending[pending.name]
        self._acknowledge(pending)
        if not pending.delivery.reply_to:
            return
        unanswered = failure("unavailable", f"no answer came within {REPLY_SECONDS:g} s; send it again")
        replies = pending.replies = [reply or unanswered for reply in pending.replies]
        body = encode(replies if pending.is_list else replies[0], pending.encoding)
        if len(body) > MAX_REPLY_BYTES:
            pending.drop_large_replies()
            body = encode(replies if pending.is_list else replies[0], pending.encoding)
        self._reply(pending.delivery, body, pending.encoding)

    def _acknowledge(self, pending: PendingRequest) -> None:
        if not pending.acknowledged:
            pending.acknowledged = True
            pending.items = []
            self._acks.append(pending.delivery)
            pending.delivery = replace(pending.delivery, body=b"")

    def _reply(self, delivery: Delivery, body: bytes, encoding: Encoding) -> None:
        if delivery.reply_to and topology.takes_replies(delivery.reply_to):
            self._messages.append(
                Outgoing(
                    topology.DIRECT,
                    delivery.reply_to,
                    body,
                    CONTENT_TYPES[encoding],
                    correlation_id=delivery.correlation_id,
                    mandatory=False,
                )
            )
