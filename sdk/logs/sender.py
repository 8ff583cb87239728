"""Sends the output of a process's tries, on a connection of its own. Whoever writes never waits for it."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from ...broker.reconnect import keep_trying
from ...broker.transport import BrokerError, BrokerRefusal, Transport
from ...messages.codec import encode
from ...messages.logs import MAX_CHUNK_BYTES, LogChunk
from ..batches import MAX_ITEMS, list_body
from ..client.amqp import endpoint_for
from ..client.endpoint import Endpoint, Request
from ..client.replies import Reply, read_replies
from ..connection import NotPermitted, NotSetUp
from ..loops import post, wait_to_wake
from .buffer import OutputBuffer

# A running try sends one chunk in this time. Only its head, and what is left at its end, go faster.
_FLUSH_SECONDS = 0.5
# Lets the tries of a burst share a message.
_GATHER_SECONDS = 0.05
_CONFIRM_SECONDS = 30.0
_LONGEST_RETRY_SECONDS = 5.0
# Soon at first, since a node that is just starting may be about to declare the queue.
_FIRST_REFUSED_RETRY_SECONDS = 1.0
_LONGEST_REFUSED_RETRY_SECONDS = 60.0

_MAX_UNSENT_BYTES = 64 * 1024 * 1024
_MAX_UNSENT_BYTES_WHILE_REFUSED = 1024 * 1024
_MAX_WAITING_TRIES = 10_000
_SMALLEST_CUT_BYTES = 4 * 1024
_LAST_CUT_BYTES = 64 * 1024


class TryLog:
    """The output of one try. Any thread may call its methods."""

    def __init__(self, sender: "LogSender", address: dict[str, Any]) -> None:
        self.address = address  # the fields of a chunk that name the try
        self.buffer = OutputBuffer()
        self.has_output = self.has_ended = False
        self.next_send_time = 0.0
        self._sender = sender

    def write(self, text: str) -> None:
        if text:
            self._sender.add(self, text.encode(errors="backslashreplace"))

    def skip(self, count: int) -> None:
        self._sender.add(self, b"", skipped=count)

    def end(self) -> None:
        """Ends the log, so that later writes are ignored. A try with no output sends nothing at all."""
        self._sender.end(self)


class LogSender:
    """Sends while it is open, and connects at the first output. It tells `warn` of each trouble once."""

    def __init__(self, address: Transport | Endpoint, warn: Callable[[str], None]) -> None:
        self._endpoint = endpoint_for(address, "worker")
        self._warn = warn
        self._loop = asyncio.get_running_loop()
        # Reentrant, since the garbage collector may run a finalizer that logs.
        self._lock = threading.RLock()
        self._waiting: dict[TryLog, None] = {}  # the next to send comes first
        self._unsent_bytes = 0
        self._is_sending = self._is_failing = False
        self.is_refused = False
        self._wake = asyncio.Event()
        self._progressed = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._sending = asyncio.create_task(self._send_forever())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sending.cancel()
        await asyncio.wait([self._sending])
        await self._endpoint.close()

    def open(self, **address: Any) -> TryLog:
        return TryLog(self, address)

    def add(self, log: TryLog, data: bytes, skipped: int = 0) -> None:
        with self._lock:
            if log.has_ended:
                return
            before = len(log.buffer)
            if skipped:
                log.buffer.skip(skipped)
            log.buffer.write(data)
            log.has_output = True
            self._unsent_bytes += len(log.buffer) - before
            if log not in self._waiting:
                self._enqueue(log)
            self._limit_memory()

    def end(self, log: TryLog) -> None:
        with self._lock:
            was_open, log.has_ended = not log.has_ended, True
            if was_open and log.has_output:
                self._enqueue(log)

    async def flush(self, seconds: float) -> bool:
        """Waits for all to be sent or refused, and returns False if the time ran out first.

        When time is short, it cuts the middle of what is left, so that the last lines still get through.
        """
        if not await self._wait_until_idle(seconds * 2 / 3):
            with self._lock:
                self._cut_each_to(_LAST_CUT_BYTES)
        return await self._wait_until_idle(seconds / 3)

    async def _wait_until_idle(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (self._waiting or self._is_sending) and not self.is_refused:
            if time.monotonic() >= deadline:
                return False
            await wait_to_wake(self._progressed, deadline - time.monotonic())
        return True

    def _enqueue(self, log: TryLog) -> None:
        self._waiting[log] = None
        if len(self._waiting) > _MAX_WAITING_TRIES:
            self._drop_oldest()
        post(self._loop, self._wake.set)

    def _limit_memory(self) -> None:
        """Cuts the largest logs first. Each has a small allowance of its own, for its last lines."""
        allowed = _MAX_UNSENT_BYTES_WHILE_REFUSED if self.is_refused else _MAX_UNSENT_BYTES
        if self._unsent_bytes <= allowed + len(self._waiting) * _SMALLEST_CUT_BYTES:
            return
        limit = max(len(log.buffer) for log in self._waiting)
        # To well below the limit, so that the next write does not cut again.
        while self._unsent_bytes > allowed * 3 // 4 and limit > _SMALLEST_CUT_BYTES // 2:
            limit //= 2
            self._cut_each_to(limit)

    def _cut_each_to(self, limit: int) -> None:
        for log in list(self._waiting):
            before = len(log.buffer)
            log.buffer.cut_to(limit)
            self._unsent_bytes -= before - len(log.buffer)

    def _drop_oldest(self) -> None:
        if oldest := next((log for log in self._waiting if log.has_ended), None):
            del self._waiting[oldest]
            self._unsent_bytes -= len(oldest.buffer)

    def _take_chunks(self) -> list[bytes]:
        """Removes a message's worth of encoded chunks, one from each try whose time has come."""
        now, size = time.monotonic(), 0
        chunks: list[bytes] = []
        with self._lock:
            for log in list(self._waiting):
                if size >= MAX_CHUNK_BYTES or len(chunks) == MAX_ITEMS:
                    break
                if log.has_ended or now >= log.next_send_time or log.buffer.head_bytes >= MAX_CHUNK_BYTES:
                    log.next_send_time = now + _FLUSH_SECONDS
                    chunks.append(self._take_chunk(log))
                    size += len(chunks[-1])
        return chunks

    def _take_chunk(self, log: TryLog) -> bytes:
        before = len(log.buffer)
        offset, text, skipped = log.buffer.take()
        self._unsent_bytes -= before - len(log.buffer)
        del self._waiting[log]
        if log.buffer:
            self._waiting[log] = None
        is_last = log.has_ended and not log.buffer
        return encode(
            LogChunk(**log.address, offset=offset, text=text, skipped=skipped, end=is_last), "msgpack"
        )

    async def _send_forever(self) -> None:
        while True:
            if chunks := self._take_chunks():
                self._is_sending = True
                await self._deliver(Request("logs", list_body(chunks)))
                self._is_sending = False
                self._progressed.set()
                if sum(map(len, chunks)) >= MAX_CHUNK_BYTES // 2:
                    continue
            else:
                await wait_to_wake(self._wake, _FLUSH_SECONDS / 2 if self._waiting else None)
            await asyncio.sleep(_GATHER_SECONDS)

    async def _deliver(self, request: Request) -> None:
        """Returns once the broker has the message. A refusal is retried too, since it may be mended."""
        seconds = _FIRST_REFUSED_RETRY_SECONDS
        while True:
            try:
                await keep_trying(
                    lambda: self._send_once(request), self._should_retry, _LONGEST_RETRY_SECONDS
                )
            except Exception as error:
                if not self.is_refused:
                    self.is_refused = True
                    self._warn(f"output is not being kept: {_reason(error)}")
                self._progressed.set()
                await self._endpoint.close()
                await asyncio.sleep(seconds)
                seconds = min(2 * seconds, _LONGEST_REFUSED_RETRY_SECONDS)
            else:
                self.is_refused = self._is_failing = False
                return

    async def _send_once(self, request: Request) -> None:
        pending = await self._endpoint.send(request, _CONFIRM_SECONDS)
        # Only HTTP answers.
        body = pending.result() if pending.done() else None
        if isinstance(body, bytes) and isinstance(reply := read_replies(body), Reply) and reply.error:
            raise (BrokerRefusal if reply.is_final else BrokerError)(reply.error.message)

    def _should_retry(self, error: Exception) -> bool:
        if not isinstance(error, BrokerError) or isinstance(error, BrokerRefusal | NotSetUp):
            return False
        if not self._is_failing and not self.is_refused:
            self._warn(f"output is waiting to be sent: {error}")
        self._is_failing = True
        return True


def _reason(error: Exception) -> str:
    if isinstance(error, NotPermitted):
        return "this account may not write to dueline.logs. Permit that, or pass --no-logs"
    if isinstance(error, NotSetUp):
        return "no node that stores logs has set up this virtual host. Upgrade the nodes, or pass --no-logs"
    # Another error's text may hold the URL.
    return str(error) if isinstance(error, BrokerError) else f"the sender failed with {type(error).__name__}"
