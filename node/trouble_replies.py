"""Tells waiting clients why this node is not ready, so that their time-out can name the cause.

A node without its store takes no commands: they must wait in their queue, or go to another node. So it reads
copies of them, on a connection of its own. What it sends is no reply, since another node may yet give one.
"""

import asyncio
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..broker import topology
from ..broker.transport import BrokerError, Delivery, Outgoing, Transport, acknowledge

_POLL_SECONDS = 0.25
_RECONNECT_SECONDS = 2.0
_CONFIRM_SECONDS = 2.0
_PREFETCH = 16


async def reply_while_troubled(transport: Transport, node: str, trouble: Callable[[], str | None]) -> None:
    """Runs until cancelled. While there is no trouble, it has no connection and no queue."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if trouble():
            with suppress(BrokerError):
                await _reply_on_one_connection(transport, node, trouble)
            await asyncio.sleep(_RECONNECT_SECONDS if trouble() else 0)


@contextmanager
def replying_before_start(transport: Transport, node: str) -> Iterator[Callable[[str], None]]:
    """Does the same on a thread, while the store is being opened. Yields what to call with each error."""
    reason: str | None = None
    is_over = threading.Event()

    async def reply() -> None:
        replying = asyncio.create_task(reply_while_troubled(transport, node, lambda: reason))
        while not (is_over.is_set() or replying.done()):
            await asyncio.wait([replying], timeout=_POLL_SECONDS)

    def note_error(error: str) -> None:
        nonlocal reason
        is_first, reason = reason is None, f"store: {error}"
        if is_first:
            threading.Thread(target=asyncio.run, args=[reply()], daemon=True).start()

    try:
        yield note_error
    finally:
        is_over.set()


async def _reply_on_one_connection(
    transport: Transport, node: str, trouble: Callable[[], str | None]
) -> None:
    waiting: set[str] = set()

    def note_sender(copy: Delivery) -> None:
        acknowledge([copy])
        # Only those who ask, since any other program would take the message for its reply.
        has_asked = topology.TROUBLE_HEADER in (copy.headers or {})
        if has_asked and copy.reply_to and topology.takes_replies(copy.reply_to):
            waiting.add(copy.reply_to)

    session = await transport.connect(f"dueline node {node} (not ready)")
    ended = asyncio.create_task(session.ended())
    try:
        queue = topology.trouble_queue(uuid.uuid4().hex[:12])
        await session.declare_exclusive_queue(queue)
        await session.subscribe(queue, note_sender, _PREFETCH)
        is_bound = False
        # Without the gateway's queue, a command must go back to its sender, and the copy would prevent that.
        while not ended.done() and (reason := trouble()) and await session.depth(topology.GATEWAY_QUEUE):
            if not is_bound:
                await session.bind(queue, topology.COMMANDS)
                is_bound = True
            body = f"the node {node} is running, but not ready: {reason}".encode(errors="replace")
            messages = [
                Outgoing(topology.DIRECT, client, body, "text/plain", topology.TROUBLE_TYPE, mandatory=False)
                for client in waiting
            ]
            waiting.clear()
            if messages:
                await session.publish(messages, _CONFIRM_SECONDS)
            await asyncio.wait([ended], timeout=_POLL_SECONDS)
    finally:
        ended.cancel()
        await session.close()
