"""One connection to RabbitMQ. All that Dueline assumes about the inside of aio-pika and aiormq is here.

The library does the handshake, TLS, heartbeats and requests. Messages, confirms and acknowledgements go past
it, straight to and from the socket, which it lets us supply through a transport factory. That is safe because
it only ever writes whole frames.
"""

import asyncio
import contextlib
import itertools
import logging
import struct
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

import aio_pika
import aiormq
from aiormq.abc import AbstractChannel, AbstractConnection
from yarl import URL

from ..transport import BrokerError, BrokerRefusal, Forbidden, NotFound
from .frames import encode_confirm_channel
from .reader import ChannelListener, DivertingReader
from .url import address, tls_context

T = TypeVar("T")
Channel = AbstractChannel

CONNECT_SECONDS = 10.0
REQUEST_SECONDS = 30.0
CLOSE_SECONDS = 2.0

_MAX_UNSENT_BYTES = 4 * 1024 * 1024
_USUAL_FRAME_BYTES = 131_072
_ACCESS_REFUSED, _NOT_ALLOWED = 403, 530
# aiormq drops its answer to a channel's close when ten frames are waiting to be written.
MAX_CONCURRENT_REQUESTS = 8

# Whatever these would log reaches the caller as an error, or as the reason why a session ended.
for _library in ("aio_pika", "aiormq", "pamqp"):
    if logging.getLogger(_library).level == logging.NOTSET:
        logging.getLogger(_library).setLevel(logging.CRITICAL)


class _Socket(aiormq.TransportFactory):
    """Opens the library's socket, so that it is read by our reader and we can write to it."""

    def __init__(self, reader: DivertingReader) -> None:
        self._reader = reader
        self.writer: asyncio.StreamWriter | None = None

    async def create(self, url: URL, **options: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        del options["ssl_context_provider"]
        if url.scheme == "amqps":
            # Made for each connection, so that a renewed certificate is picked up.
            options["ssl"] = await asyncio.to_thread(tls_context, url.query)
            options["server_hostname"] = url.query.get("server_name_indication") or url.host
        loop = asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(self._reader)
        transport, _ = await loop.create_connection(
            lambda: protocol, url.host or "", url.port or 0, **options
        )
        transport.set_write_buffer_limits(_MAX_UNSENT_BYTES)
        self.writer = asyncio.StreamWriter(transport, protocol, self._reader, loop)
        return self._reader, self.writer


class Link:
    """Runs the library's requests with time-outs, and calls `on_lost` once when the connection ends."""

    _connection: AbstractConnection
    _writer: asyncio.StreamWriter

    def __init__(self, url: URL, on_lost: Callable[[str], None]) -> None:
        self._url = url
        self._on_lost = on_lost
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._reader = DivertingReader(self._break)
        self._socket = _Socket(self._reader)
        self._client = aio_pika.Connection(url)
        self._client.kwargs["transport_factory"] = self._socket
        self._request_slots = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self._channel_count = itertools.count()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def open(self) -> None:
        try:
            await self._call(self._client.connect, CONNECT_SECONDS)
        except BrokerError as error:
            code, text = self._reader.close_reason or (0, "")
            if code in (_ACCESS_REFUSED, _NOT_ALLOWED):
                raise BrokerRefusal(f"the broker at {address(self._url)} refused: {text}") from None
            raise BrokerError(f"cannot connect to the broker at {address(self._url)}: {error}") from None
        assert self._client.transport is not None and self._socket.writer is not None
        self._connection, self._writer = self._client.transport.connection, self._socket.writer
        self._connection.closing.add_done_callback(lambda _: self._break("the connection was closed"))

    @property
    def max_frame_bytes(self) -> int:
        return self._connection.connection_tune.frame_max or _USUAL_FRAME_BYTES

    @property
    def max_channels(self) -> int:
        return self._connection.connection_tune.channel_max or 0xFFFF

    async def open_channel(self) -> Channel:
        opened: list[Channel] = []

        async def send() -> Channel:
            opened.append(await self._connection.channel(self._next_channel_number(), False))
            return opened[0]

        return await self._call(send, REQUEST_SECONDS, to_discard=opened)

    def open_confirm_channel(self, listener: ChannelListener) -> int:
        """Returns the number of a channel to publish on at once, which lasts as long as the connection."""
        number = self._next_channel_number()
        self._reader.listeners[number] = listener
        self.write(encode_confirm_channel(number))
        return number

    async def request(
        self, channel: Channel, send: Callable[[], Awaitable[T]], timeout_seconds: float | None = None
    ) -> T:
        """Makes a request, raising only BrokerError. A failure or a cancellation gives up the channel."""
        return await self._call(send, timeout_seconds or REQUEST_SECONDS, to_discard=[channel])

    def listen(self, channel: Channel, listener: ChannelListener) -> None:
        self._reader.listeners[channel.number] = listener

    async def close_channel(self, channel: Channel, timeout_seconds: float) -> None:
        self._reader.listeners.pop(channel.number, None)
        if not channel.is_closed:
            await self._call(channel.close, timeout_seconds)
            # aiormq gives up on a close after one heartbeat, and says nothing.
            if channel.number in self._connection.channels:
                raise BrokerError("the broker did not answer")

    def write(self, frames: bytes) -> None:
        if not self._lost.done() and not self._writer.is_closing():
            self._writer.write(frames)

    async def wait_for_room(self) -> None:
        """Waits while the broker is not reading, as during a memory alarm."""
        with contextlib.suppress(OSError):
            await self._writer.drain()

    def close(self, reason: str) -> asyncio.Task[None]:
        """Stops all traffic at once. The task ends when the socket has been let go."""
        self._lose(reason)
        self._reader.listeners.clear()
        return self._spawn(self._disconnect())

    async def _disconnect(self) -> None:
        unfinished = self._tasks - {asyncio.current_task()}
        closing = self._spawn(self._client.close())
        try:
            await asyncio.wait([closing], timeout=CLOSE_SECONDS)
        finally:
            if self._socket.writer is not None:
                self._socket.writer.transport.abort()
            for task in unfinished:
                task.cancel()
        await asyncio.wait([closing, *unfinished], timeout=CLOSE_SECONDS)

    async def _call(
        self, send: Callable[[], Awaitable[T]], timeout_seconds: float, to_discard: Sequence[Channel] = ()
    ) -> T:
        """Runs a call of the library in a task of its own, which is left to finish once it has begun.

        aiormq reports a closed connection by raising CancelledError. And when a call is cancelled it closes
        the channel, which breaks the whole connection if the broker is refusing that call just then.
        """
        if self._lost.done():
            raise BrokerError(self._lost.result())
        has_begun = False

        async def send_with_slot() -> T:
            nonlocal has_begun
            async with self._request_slots:
                has_begun = True
                return await send()

        call = self._spawn(send_with_slot())
        either: list[asyncio.Future[Any]] = [call, self._lost]
        try:
            await asyncio.wait(either, timeout=timeout_seconds, return_when=asyncio.FIRST_COMPLETED)
            if call.done() and not call.cancelled() and call.exception() is None:
                return call.result()
            if self._lost.done():
                raise BrokerError(self._lost.result())
            if not call.done():
                raise BrokerError(f"the broker did not answer in {timeout_seconds:g} s")
            raise _translate(None if call.cancelled() else call.exception())
        except BaseException:
            if not has_begun:
                call.cancel()
            call.add_done_callback(lambda _: self._discard(to_discard))
            raise

    def _discard(self, channels: Sequence[Channel]) -> None:
        for channel in channels:
            self._reader.listeners.pop(channel.number, None)
            if not channel.is_closed and not self._lost.done():
                self._spawn(self._close_with_slot(channel))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task that may fail unobserved."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def _close_with_slot(self, channel: Channel) -> None:
        async with self._request_slots:
            await channel.close()

    def _next_channel_number(self) -> int:
        """Picks numbers in rotation, since aiormq would reuse one before the broker knows that it is free."""
        limit = self.max_channels
        for _ in range(limit):
            number = next(self._channel_count) % limit + 1
            if number not in self._connection.channels and number not in self._reader.listeners:
                return number
        raise BrokerError(f"all {limit} channels that the broker allows are in use")

    def _break(self, cause: str) -> None:
        # When aiormq gives up on a silent broker, it closes the socket without saying why.
        silent_seconds = time.monotonic() - self._reader.last_heard
        is_silent = 0 < 2 * int(self._url.query["heartbeat"]) < silent_seconds
        self._lose(f"it fell silent for {silent_seconds:.0f} s" if is_silent else cause)

    def _lose(self, reason: str) -> None:
        if not self._lost.done():
            self._lost.set_result(reason)
            self._on_lost(reason)


def _translate(error: BaseException | None) -> BrokerError:
    if error is None:
        return BrokerError("the channel was closed")
    text = str(error) or type(error).__name__
    if isinstance(error, aiormq.exceptions.ChannelNotFoundEntity):
        return NotFound(text)
    if isinstance(error, aiormq.exceptions.ChannelAccessRefused):
        return Forbidden(text)
    if isinstance(error, aiormq.exceptions.ChannelClosed):
        return BrokerRefusal(text)
    if isinstance(error, ValueError | TypeError | struct.error) and not isinstance(error, OSError):
        return BrokerRefusal(f"AMQP cannot carry this name or argument: {text}")
    return BrokerError(text)
