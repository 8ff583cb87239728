"""Gives each destination a channel of its own.

A queue that has no leader blocks the channel that publishes to it, and with it all else on that channel.
"""

import asyncio
import zlib
from collections.abc import Callable, Sequence

from .. import topology
from ..transport import Outgoing, Receipt
from .confirm_channel import ConfirmChannel
from .link import Link

_MAX_OWN_CHANNELS = 256
# Destinations beyond those share these.
_MAX_SHARED_CHANNELS = 16

_Destination = tuple[str, str]
_EXCLUSIVE_QUEUES: _Destination = (topology.DIRECT, "")


class ChannelPool:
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
