"""Serves /metrics, /healthz and /readyz, which need no token."""

from collections.abc import Awaitable, Callable

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from .server import listen, serving, url_of

log = structlog.get_logger()


def health_routes(registry: CollectorRegistry, why_not_ready: Callable[[], str | None]) -> list[Route]:
    def metrics(request: Request) -> Response:
        encoder, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encoder(registry), headers={"content-type": content_type})

    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        reason = why_not_ready()
        return PlainTextResponse(f"{reason or 'ready'}\n", status_code=503 if reason else 200)

    return [Route("/metrics", metrics), Route("/healthz", healthz), Route("/readyz", readyz)]


async def with_health_port(
    address: str | None,
    metrics: Collector,
    why_not_ready: Callable[[], str | None],
    main: Callable[[], Awaitable[None]],
) -> None:
    """Runs `main`, and meanwhile serves these routes alone on `address`, if one is given."""
    if not address:
        await main()
        return
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)
    with listen(address) as listener:
        log.info("listening", url=url_of(listener))
        async with serving(Starlette(routes=health_routes(registry, why_not_ready)), listener):
            await main()
