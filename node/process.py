"""Runs a node as a process, with its signals and its HTTP port."""

import asyncio
import contextlib
import gc
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine
from typing import Any, NamedTuple

import uvloop
from prometheus_client import ProcessCollector

from ..messages.identities import BUILT_IN, LOCAL_READER
from ..queries.dashboard import Reader
from ..sdk.client.relay import Relay
from ..store.store import Store
from ..web.access import Access
from ..web.app import web_app
from ..web.server import serving
from ..web.site import Site
from .node import Node


class HttpPort(NamedTuple):
    listener: socket.socket
    access: Access
    store: Store


def run_until_signalled(main: Coroutine[Any, Any, None]) -> None:
    """Runs `main` until SIGINT, SIGTERM or SIGHUP cancels it. Later signals leave it to clean up."""

    async def guarded() -> None:
        task = asyncio.ensure_future(main)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with contextlib.suppress(asyncio.CancelledError):
            await task

    # A burst makes many objects and next to no cycles, so frequent collections would only add pauses.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    # The event loop would otherwise wait 5 ms for a busy actor, several times on the way of each reply.
    # With much less than this, two busy actors slow each other down, as in a long list of puts.
    sys.setswitchinterval(0.002)
    uvloop.run(guarded())


@contextlib.asynccontextmanager
async def running(node: Node, port: HttpPort) -> AsyncIterator[asyncio.Task[None]]:
    """Runs the node and serves its port. Yields its task, which ends only by raising why it cannot go on."""
    ProcessCollector(registry=node.metrics.registry)
    site = Site(Reader(port.store), port.access, node.why_not_ready, node.metrics.denials.inc)
    async with (
        contextlib.aclosing(site),
        contextlib.aclosing(Relay(node.transport)) as relay,
        site.client_of(BUILT_IN[LOCAL_READER], relay) as client,
        serving(web_app(node.metrics.registry, site, relay, client), port.listener),
    ):
        task = asyncio.create_task(node.run())
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])
