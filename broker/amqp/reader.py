"""Takes the frames that come with each message out of a connection's stream, and passes on the rest."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from . import frames as frames
from .frames import BODY, FRAME_OVERHEAD, FRAME_START, HEADER, METHOD

_SIGN_OF_LIFE_SECONDS = 0.5


class ChannelListener(Protocol):
    def on_message(self, method: bytes, properties: bytes, body: bytes) -> None:
        """A delivery, or a returned publish."""

    def on_method(self, method: bytes) -> None:
        """A confirm, an empty queue's answer, or the broker's ending of the consumer or the channel."""


class _Arriving:
    """A message whose frames have not all come yet."""

    __slots__ = ("method", "missing_bytes", "pieces", "properties")

    def __init__(self, method: bytes) -> None:
        self.method = method
        self.properties = b""
        self.missing_bytes = 0
        self.pieces: list[bytes] = []


class DivertingReader(asyncio.StreamReader):
    """Listeners are called as the bytes arrive, with no task in between. Reading gives the other frames."""

    def __init__(self, on_lost: Callable[[str], None]) -> None:
        super().__init__()
        self.listeners: dict[int, ChannelListener] = {}
        # The code and the text with which the broker closed the connection.
        self.farewell: tuple[int, str] | None = None
        self.last_heard = time.monotonic()
        self._on_lost = on_lost
        self._unread = bytearray()
        self._arriving: dict[int, _Arriving] = {}
        self._is_diverting = False
        self._sign_of_life_due = 0.0

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        self.last_heard = time.monotonic()
        if not self._is_diverting:
            # Another protocol's greeting would read as the start of a huge frame, and be waited for.
            if data[0] != METHOD:
                self._on_lost("it does not speak AMQP 0-9-1")
                return
            self._is_diverting = True
        if self._unread:
            self._unread += data
            data = bytes(self._unread)
        at, size = 0, len(data)
        while at + FRAME_OVERHEAD <= size:
            kind, channel, payload_bytes = FRAME_START.unpack_from(data, at)
            end = at + payload_bytes + FRAME_OVERHEAD
            if end > size:
                break
            if not self._divert(kind, channel, data[at + FRAME_START.size : end - 1]):
                super().feed_data(data[at:end])
            at = end
        self._unread[:] = data[at:]

    def feed_eof(self) -> None:
        self._on_lost("the connection was closed")
        super().feed_eof()

    def set_exception(self, exc: Exception) -> None:
        self._on_lost(str(exc) or type(exc).__name__)
        super().set_exception(exc)

    def _divert(self, kind: int, channel: int, payload: bytes) -> bool:
        if kind == METHOD:
            return self._divert_method(channel, payload)
        if kind == HEADER:
            message = self._arriving[channel]
            message.properties = frames.property_bytes(payload)
            message.missing_bytes = frames.decode_body_size(payload)
        elif kind == BODY:
            message = self._arriving[channel]
            message.pieces.append(payload)
            message.missing_bytes -= len(payload)
        else:
            return False
        if message.missing_bytes <= 0:
            del self._arriving[channel]
            if listener := self.listeners.get(channel):
                listener.on_message(message.method, message.properties, b"".join(message.pieces))
        return True

    def _divert_method(self, channel: int, method: bytes) -> bool:
        name = method[:4]
        if name in (frames.DELIVER, frames.RETURN, frames.GET_OK):
            self._arriving[channel] = _Arriving(method)
        elif name in (frames.ACK, frames.NACK, frames.CANCEL, frames.GET_EMPTY, frames.CHANNEL_CLOSE):
            if listener := self.listeners.get(channel):
                listener.on_method(method)
            if name == frames.CHANNEL_CLOSE:
                return False
        elif name == frames.CHANNEL_OPEN_OK and channel in self.listeners:
            pass  # the library did not open this channel
        else:
            if name == frames.CONNECTION_CLOSE:
                self.farewell = frames.decode_close(method)
                self._on_lost(self.farewell[1])
            return False
        # A busy broker sends no heartbeats, so the library would take a busy connection for a dead one.
        if self.last_heard >= self._sign_of_life_due:
            self._sign_of_life_due = self.last_heard + _SIGN_OF_LIFE_SECONDS
            super().feed_data(frames.HEARTBEAT_FRAME)
        return True
