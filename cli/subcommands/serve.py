"""`dueline serve`: runs one node."""

import asyncio
import contextlib
from typing import Annotated

import structlog

from ...actors.janitor import RetentionPolicy
from ...actors.log_writer import LogPolicy
from ...broker.amqp.session import AmqpTransport
from ...messages.errors import Refusal, problems_of
from ...node.node import Node
from ...node.outside_heartbeat import MIN_EVERY_SECONDS, OutsideHeartbeat, read_heartbeat_url
from ...node.process import HttpPort, run_until_signalled, running
from ...node.settings import DEFAULT_HTTP, MIN_LEASE_SECONDS, MIN_RETENTION_SECONDS, Settings
from ...node.trouble_replies import replying_before_start
from ...rules.cluster.clocks import TOLERANCE_SECONDS
from ...store.opening import open_store
from ...web.access import Access
from ...web.server import listen, url_of
from ...web.trusted_proxy import TrustedProxy
from ..failures import reported_failures
from ..logs import configure_logging
from ..options import DEFAULT_STORE, StoreOption, bytes_of, option, seconds_of

log = structlog.get_logger()

_MIN_LOG_BYTES = 1024
_MAX_LOG_BYTES = 1024**4


def serve(
    broker: Annotated[str, option("--broker", "URL", "RabbitMQ's AMQP URL.")],
    store: StoreOption = DEFAULT_STORE,
    http: Annotated[
        str, option("--http", "HOST:PORT", "Serves the dashboard, the API, health and metrics.")
    ] = DEFAULT_HTTP,
    token: Annotated[
        str | None,
        option("--token", "TOKEN", "The token of an admin of everything, for HTTP."),
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None,
        option(
            "--trusted-proxy", "ADDRESS", "A proxy that signs people in, or its network. May be repeated."
        ),
    ] = None,
    identity_header: Annotated[
        str | None, option("--identity-header", "NAME", "The header in which that proxy names the person.")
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
    log_store: Annotated[
        str | None,
        option("--log-store", "URL", "Where jobs' output is kept.", show_default="beside the store"),
    ] = None,
    keep_logs: Annotated[
        str, option("--keep-logs", "DURATION", "How long a try's output is kept after its last line.")
    ] = "14d",
    log_limit: Annotated[
        str, option("--log-limit", "SIZE", "How much of one try's output is kept, half from each end.")
    ] = "10MiB",
    log_space: Annotated[
        str, option("--log-space", "SIZE", "How much all logs may take before the oldest go.")
    ] = "2GiB",
    max_clock_skew: Annotated[
        str, option("--max-clock-skew", "DURATION", "How far the node's clock may be from the store's.")
    ] = "2s",
    heartbeat_url: Annotated[
        str | None,
        option("--heartbeat-url", "URL", "An outside monitor, called while schedules are being started."),
    ] = None,
    heartbeat_every: Annotated[
        str, option("--heartbeat-every", "DURATION", "How often it is called.")
    ] = "1m",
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
            logs=_log_policy(keep_logs, log_limit, log_space),
        )
        every_seconds = _at_least(MIN_EVERY_SECONDS, heartbeat_every, "--heartbeat-every")
        with problems_of("--heartbeat-url"):
            monitor = read_heartbeat_url(heartbeat_url) if heartbeat_url else None
        proxy = (
            TrustedProxy(trusted_proxy or (), identity_header) if trusted_proxy or identity_header else None
        )
        transport = AmqpTransport(broker, settings.heartbeat_seconds)
        # The store comes last, so that a refused command line does not create one and fix its shard count.
        with listen(http) as listener:
            access = Access(token, listener.getsockname()[0], proxy)
            with replying_before_start(transport, settings.name) as on_wait:
                opened = open_store(
                    store,
                    shards,
                    settings.name,
                    settings.lease_seconds,
                    patient=True,
                    on_wait=on_wait,
                    log_url=log_store,
                )
            with contextlib.closing(opened):
                log.info("listening", url=url_of(listener))
                if limitation := access.limitation():
                    log.info("no_token", effect=limitation)
                node = Node(transport, opened, settings)
                outcomes = node.metrics.outside_heartbeats
                heartbeat = monitor and OutsideHeartbeat(
                    monitor, every_seconds, opened, node.why_not_firing, outcomes
                )
                run_until_signalled(_serve(node, HttpPort(listener, access, opened), heartbeat))


def _at_least(least_seconds: float, text: str, flag: str) -> float:
    seconds = seconds_of(text, flag)
    if seconds < least_seconds:
        raise Refusal(f"{flag}: expected at least {least_seconds:,.0f} seconds, got {seconds:g}")
    return seconds


def _log_policy(keep: str, limit: str, space: str) -> LogPolicy:
    try_bytes, space_bytes = bytes_of(limit, "--log-limit"), bytes_of(space, "--log-space")
    if not _MIN_LOG_BYTES <= try_bytes <= _MAX_LOG_BYTES:
        raise Refusal(f"--log-limit: expected 1KiB to 1TiB, got {try_bytes:,} bytes")
    if space_bytes < 2 * try_bytes:
        raise Refusal(f"--log-space: expected at least twice --log-limit, got {space_bytes:,} bytes")
    return LogPolicy(_at_least(MIN_RETENTION_SECONDS, keep, "--keep-logs"), try_bytes, space_bytes)


async def _serve(node: Node, port: HttpPort, heartbeat: OutsideHeartbeat | None) -> None:
    async with running(node, port) as task:
        with heartbeat.running() if heartbeat else contextlib.nullcontext():
            await asyncio.shield(task)
