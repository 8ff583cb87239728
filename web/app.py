"""Puts together all the routes that a node serves over HTTP."""

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ..sdk import AsyncClient
from ..sdk.client.relay import Relay
from .actions import action_routes
from .api import Api
from .findings_metrics import findings_route
from .health import health_routes
from .pages import Pages
from .security_headers import SecurityHeaders
from .sign_in import sign_in_routes
from .site import Site


def web_app(registry: CollectorRegistry, site: Site, relay: Relay, client: AsyncClient) -> ASGIApp:
    async def not_found(request: Request, _: Exception) -> Response:
        return await site.problem(request, 404, "There is no such page.")

    pages = Pages(site, client)
    routes = [
        *health_routes(registry, site.why_not_ready),
        findings_route(site, client),
        *Api(relay, site.access, site.why_not_ready).routes(),
        *pages.routes(),
        *action_routes(site, client, pages.notice_change),
        *sign_in_routes(site),
        Mount("/static", StaticFiles(packages=[(__package__, "static")])),
    ]
    return SecurityHeaders(Starlette(routes=routes, exception_handlers={404: not_found}))
