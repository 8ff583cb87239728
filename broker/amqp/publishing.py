"""Publishes batches, on a channel for each destination, and matches confirms and returns to them."""

import asyncio
import contextlib
import math
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from .. import topology
from ..transport import Outgoing, Receipt
from . import frames
from .link import Link

_MAX_OWN_CHANNELS = 256
# Destinations beyond those share these.
_MAX_SHARED_CHANNELS = 16

_Destination = tuple[str, str]
_EXCLUSIVE_QUEUES: _Destination = (topology.DIRECT, "")

# Publishes that timed out are remembered until the broker answers. Past this many, the session starts afresh.
MAX_OVERDUE_MESSAGES = 100_000
# RabbitMQ stops reading the whole connection once one channel is 200 to 400 messages behind. So a channel
# that has had no confirm lately is given no more than this.
_MAX_UNCONFIRMED_WHILE_QUIET = 150
_QUIET_SECONDS = 1.0


class _Batch:
    def __init__(self, messages: Sequence[Outgoing]) -> None:
        self.messages = messages
        self.receipts: list[Receipt | None] = [None] * len(messages)
        self.sent = 0
        self.numbers = range(0)
        self.waiting = 0
        self.settled = asyncio.Event()


class ConfirmChannel:
    """Publishes on one channel, and gives each message a receipt from the broker's confirms and returns."""

    def __init__(self, link: Link, end_session: Callable[[str], None]) -> None:
        self._link = link
        self._end_session = end_session
        self._encoder = frames.PublishEncoder(link.open_confirm_channel(self), link.max_frame_bytes)
        self._answered = asyncio.Event()
        self._confirm_time = -math.inf
        self._sending = asyncio.Lock()
        self._is_stopped = False
        # The broker numbers a channel's publishes from 1.
        self._next_number = 1
        self._settled_below = 1
        self._in_flight: dict[int, tuple[_Batch, int]] = {}
        self._overdue: dict[int, int | None] = {}
        # A return has no number, and comes before its confirm. So the next confirm of a message just like
        # it is taken as its own: if that is a twin's, the two swap receipts, and neither return is hidden.
        self._returned: Counter[int | None] = Counter()

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        batch = _Batch(messages)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    async with self._sending:
                        await self._send_all(batch)
                    while batch.waiting and not self._is_stopped:
                        batch.settled.clear()
                        await batch.settled.wait()
        finally:
            if batch.waiting:
                self._give_up(batch)
        unknown = Receipt("unknown", time.time())
        return [receipt or unknown for receipt in batch.receipts]

    def stop(self) -> None:
        self._is_stopped = True
        self._answered.set()
        for batch, _ in self._in_flight.values():
            batch.settled.set()
        self._in_flight.clear()

    def on_message(self, method: bytes, properties: bytes, body: bytes) -> None:
        exchange, routing_key = frames.decode_return(method)
        found = frames.decode_properties(properties)
        returned = Outgoing(
            exchange, routing_key, body, message_id=found.message_id, correlation_id=found.correlation_id
        )
        self._returned[_fingerprint(returned)] += 1

    def on_method(self, method: bytes) -> None:
        if method.startswith(frames.CHANNEL_CLOSE):
            self._end_session(f"the broker refused a publish: {frames.decode_close(method)[1]}")
            return
        number, multiple = frames.decode_confirm(method)
        receipt = Receipt("confirmed" if method.startswith(frames.ACK) else "rejected", time.time())
        if receipt.outcome == "confirmed":
            self._confirm_time = time.monotonic()
        self._answered.set()
        self._settle(range(self._settled_below, number + 1) if multiple else (number,), receipt)
        if multiple or number == self._settled_below:
            self._settled_below = max(self._settled_below, number + 1)

    async def _send_all(self, batch: _Batch) -> None:
        while batch.sent < len(batch.messages) and not self._is_stopped:
            await self._link.wait_for_room()
            count = len(batch.messages) - batch.sent
            if time.monotonic() > self._confirm_time + _QUIET_SECONDS:
                count = min(count, _MAX_UNCONFIRMED_WHILE_QUIET - len(self._in_flight) - len(self._overdue))
            if self._is_stopped:
                return
            if count > 0:
                self._send(batch, count)
            else:
                self._answered.clear()
                await self._answered.wait()

    def _send(self, batch: _Batch, count: int) -> None:
        encode, in_flight, number = self._encoder.encode, self._in_flight, self._next_number
        encoded: list[bytes] = []
        entries: list[tuple[_Batch, int]] = []
        for index, message in enumerate(batch.messages[batch.sent : batch.sent + count], batch.sent):
            try:
                encoded.append(encode(message))
            except ValueError:
                batch.receipts[index] = Receipt("rejected", time.time())
            else:
                entries.append((batch, index))
        self._next_number += len(entries)
        in_flight.update(zip(range(number, self._next_number), entries, strict=True))
        batch.numbers = range(batch.numbers.start or number, self._next_number)
        batch.sent += count
        batch.waiting += len(entries)
        self._link.write(b"".join(encoded))

    def _settle(self, numbers: Iterable[int], receipt: Receipt) -> None:
        may_be_returned = bool(self._returned) and receipt.outcome == "confirmed"
        for number in numbers:
            entry = self._in_flight.pop(number, None)
            if entry is None:
                fingerprint = self._overdue.pop(number, None)
                if may_be_returned:
                    self._claim_return(fingerprint)
                continue
            batch, index = entry
            if may_be_returned and self._claim_return(_fingerprint(batch.messages[index])):
                batch.receipts[index] = Receipt("unroutable", receipt.time)
            else:
                batch.receipts[index] = receipt
            batch.waiting -= 1
            if not batch.waiting:
                batch.settled.set()

    def _claim_return(self, fingerprint: int | None) -> bool:
        count = self._returned.pop(fingerprint, 0)
        if count > 1:
            self._returned[fingerprint] = count - 1
        return count > 0

    def _give_up(self, batch: _Batch) -> None:
        """Forgets a batch that timed out, except for what tells its late returns from a later try's."""
        for number in batch.numbers:
            if entry := self._in_flight.pop(number, None):
                self._overdue[number] = _fingerprint(batch.messages[entry[1]])
        if len(self._overdue) > MAX_OVERDUE_MESSAGES:
            self._end_session(f"the broker left more than {MAX_OVERDUE_MESSAGES:,} publishes unconfirmed")


class ChannelPool:
    """Gives each destination a channel, since a queue with no leader blocks all else on its channel."""

    def __init__(self, link: Link, end_session: Callable[[str], None]) -> None:
        self._link = link
        self._end_session = end_session
        self._max_own = min(_MAX_OWN_CHANNELS, link.max_channels // 2)
        self._max_shared = max(1, min(_MAX_SHARED_CHANNELS, link.max_channels // 4))
        self._own: dict[_Destination, ConfirmChannel] = {}
        self._shared: dict[int, ConfirmChannel] = {}
        self._is_stopped = False

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        positions: dict[ConfirmChannel, list[int]] = {}
        route, of_route = None, list[int]()
        for position, message in enumerate(messages):
            if route != (route := (message.exchange, message.routing_key)):
                of_route = positions.setdefault(self._channel_for(message), [])
            of_route.append(position)
        # Tasks even for one channel, so that a later call cannot overtake this one.
        parts = await asyncio.gather(
            *(
                channel.publish([messages[position] for position in its], timeout_seconds)
                for channel, its in positions.items()
            )
        )
        if len(parts) == 1:
            return parts[0]
        receipts: dict[int, Receipt] = {}
        for its, part in zip(positions.values(), parts, strict=True):
            receipts.update(zip(its, part, strict=True))
        return [receipts[position] for position in range(len(messages))]

    def stop(self) -> None:
        self._is_stopped = True
        for channel in (*self._own.values(), *self._shared.values()):
            channel.stop()

    def _channel_for(self, message: Outgoing) -> ConfirmChannel:
        exchange, key = message.exchange, message.routing_key
        destination = (exchange, key if exchange in (topology.DIRECT, topology.STARTS) else "")
        is_reply = False
        if exchange == topology.DIRECT and topology.is_exclusive(key):
            destination = _EXCLUSIVE_QUEUES
        elif exchange == topology.DIRECT:
            # Outsiders' reply queues come and go, and would use up the channels.
            is_reply = not message.mandatory and not key.startswith("dueline.")
        if destination not in self._own and not is_reply and len(self._own) < self._max_own:
            self._own[destination] = self._new_channel()
        if destination in self._own:
            return self._own[destination]
        place = zlib.crc32(ascii(destination).encode()) % self._max_shared
        if place not in self._shared:
            self._shared[place] = self._new_channel()
        return self._shared[place]

    def _new_channel(self) -> ConfirmChannel:
        channel = ConfirmChannel(self._link, self._end_session)
        if self._is_stopped:
            channel.stop()
        return channel


def _fingerprint(message: Outgoing) -> int | None:
    """Returns a hash by which a return is matched to its publish, or None if it cannot be returned."""
    if not message.mandatory:
        return None
    return hash(
        (message.exchange, message.routing_key, message.message_id, message.correlation_id, message.body)
    )
