"""`dueline serve`: runs one node."""

import asyncio
import contextlib
from typing import Annotated

import structlog

from ...actors.janitor import RetentionPolicy
from ...broker.amqp.session import AmqpTransport
from ...messages.errors import Refusal
from ...node.node import Node
from ...node.process import HttpPort, run_until_signalled, running
from ...node.settings import DEFAULT_HTTP, MIN_LEASE_SECONDS, MIN_RETENTION_SECONDS, Settings
from ...rules.cluster.clocks import TOLERANCE_SECONDS
from ...store.opening import open_store
from ...web.access import Access
from ...web.server import listen, url_of
from ..failures import reported_failures
from ..logs import configure_logging
from ..options import DEFAULT_STORE, StoreOption, option, seconds_of

log = structlog.get_logger()


def serve(
    broker: Annotated[str, option("--broker", "URL", "RabbitMQ's AMQP URL.")],
    store: StoreOption = DEFAULT_STORE,
    http: Annotated[
        str, option("--http", "HOST:PORT", "Serves the dashboard, the API, health and metrics.")
    ] = DEFAULT_HTTP,
    token: Annotated[
        str | None,
        option("--token", "TOKEN", "What HTTP asks for before a change and, off loopback, before a read."),
    ] = None,
    shards: Annotated[
        int | None,
        option("--shards", None, "Fixed when the store is created.", min=1, max=256, show_default="16"),
    ] = None,
    lease: Annotated[str, option("--lease", "DURATION", "How long a silent node keeps its shards.")] = "10s",
    metadata_sync: Annotated[
        str,
        option(
            "--metadata-sync", "DURATION", "How often backlog figures are written; 0 is with every append."
        ),
    ] = "5s",
    keep_runs: Annotated[
        str, option("--keep-runs", "DURATION", "How long closed runs stay in the ledger.")
    ] = "30d",
    keep_violations: Annotated[
        str, option("--keep-violations", "DURATION", "How long violations and daily totals are kept.")
    ] = "400d",
    max_clock_skew: Annotated[
        str, option("--max-clock-skew", "DURATION", "How far the node's clock may be from the store's.")
    ] = "2s",
) -> None:
    """Run one node."""
    configure_logging()
    with reported_failures():
        settings = Settings(
            lease_seconds=_at_least(MIN_LEASE_SECONDS, lease, "--lease"),
            max_skew_seconds=_at_least(TOLERANCE_SECONDS, max_clock_skew, "--max-clock-skew"),
            metadata_sync_seconds=seconds_of(metadata_sync, "--metadata-sync"),
            retention=RetentionPolicy(
                _at_least(MIN_RETENTION_SECONDS, keep_runs, "--keep-runs"),
                _at_least(MIN_RETENTION_SECONDS, keep_violations, "--keep-violations"),
            ),
        )
        transport = AmqpTransport(broker, settings.heartbeat_seconds)
        # The store comes last, so that a refused command line does not create one and fix its shard count.
        with listen(http) as listener:
            access = Access(token, listener.getsockname()[0])
            opened = open_store(store, shards, settings.name, settings.lease_seconds, patient=True)
            with contextlib.closing(opened):
                log.info("listening", url=url_of(listener))
                if limitation := access.limitation():
                    log.info("no_token", effect=limitation)
                run_until_signalled(
                    _serve(Node(transport, opened, settings), HttpPort(listener, access, opened))
                )


def _at_least(least_seconds: float, text: str, flag: str) -> float:
    seconds = seconds_of(text, flag)
    if seconds < least_seconds:
        raise Refusal(f"{flag}: expected at least {least_seconds:,.0f} seconds, got {seconds:g}")
    return seconds


async def _serve(node: Node, port: HttpPort) -> None:
    async with running(node, port) as task:
        await asyncio.shield(task)
