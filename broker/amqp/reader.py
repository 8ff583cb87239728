"""Takes the frames that come with each message out of a connection's stream, and passes on the rest."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from . import frames
from .frames import BODY, FRAME_OVERHEAD, FRAME_START, HEADER, METHOD

_HEARTBEAT_SECONDS = 0.5


class ChannelListener(Protocol):
    def on_message(self, method: bytes, properties: bytes, body: bytes) -> None:
        """Takes a delivery, or a returned publish."""

    def on_method(self, method: bytes) -> None:
        """Takes a confirm, an empty queue's answer, or the broker's ending of the consumer or channel."""


class _Arriving(Struct):
    """A message whose frames have not all come yet."""

    method: bytes
    properties: bytes = b""
    missing_bytes: int = 0
    pieces: list[bytes] = []


class DivertingReader(asyncio.StreamReader):
    """Calls a channel's listener as frames arrive, with no task in between. The library reads the rest."""

    def __init__(self, on_lost: Callable[[str], None]) -> None:
        super().__init__()
        self.listeners: dict[int, ChannelListener] = {}
        # The code and the text with which the broker closed the connection.
        self.close_reason: tuple[int, str] | None = None
        self.last_heard = time.monotonic()
        self._on_lost = on_lost
        self._unread = bytearray()
        self._arriving: dict[int, _Arriving] = {}
        self._is_diverting = False
        self._heartbeat_due = 0.0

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
            message.missing_bytes, message.properties = frames.decode_header(payload)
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
                self.close_reason = frames.decode_close(method)
                self._on_lost(self.close_reason[1])
            return False
        # A busy broker sends no heartbeats, so the library would take a busy connection for a dead one.
        if self.last_heard >= self._heartbeat_due:
            self._heartbeat_due = self.last_heard + _HEARTBEAT_SECONDS
            super().feed_data(frames.HEARTBEAT_FRAME)
        return True
