"""Puts together all the routes that a node serves over HTTP."""

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ..sdk import AsyncClient
from ..sdk.client.relay import Relay
from .actions import Actions
from .api import Api
from .deadline_pages import DeadlinePages
from .diagnoses import Diagnoses
from .findings_metrics import findings_route
from .health import health_routes
from .limit_actions import limit_action_routes
from .limit_pages import limit_routes
from .log_pages import log_routes
from .overview import Overview
from .pings import Pings
from .pipeline_pages import pipeline_routes
from .repair_pages import repair_routes
from .run_page import run_route
from .schedule_pages import schedule_routes
from .search_page import search_route
from .security_headers import SecurityHeaders
from .selections import Selections
from .shards_page import shards_route
from .sign_in import sign_in_routes
from .site import Site


def web_app(registry: CollectorRegistry, site: Site, relay: Relay, client: AsyncClient) -> ASGIApp:
    """Returns the app. `client` reads everything, and is used only once a caller has been checked."""

    async def not_found(request: Request, _: Exception) -> Response:
        return await site.problem(request, 404, "There is no such page.")

    routes = all_routes(registry, site, relay, client)
    return SecurityHeaders(Starlette(routes=routes, exception_handlers={404: not_found}))


def all_routes(registry: CollectorRegistry, site: Site, relay: Relay, client: AsyncClient) -> list[BaseRoute]:
    selections, diagnoses = Selections(site), Diagnoses(site, client, relay)

    def notice_change() -> None:
        selections.notice_change()
        diagnoses.notice_change()

    return [
        *health_routes(registry, site.why_not_ready),
        findings_route(site, client),
        *Api(site, relay).routes(),
        *Pings(site, relay).routes(),
        *Overview(site, selections, diagnoses).routes(),
        search_route(site, selections),
        *schedule_routes(site),
        *DeadlinePages(site, selections).routes(),
        run_route(site, relay),
        *pipeline_routes(site),
        *repair_routes(site, relay),
        *log_routes(site),
        *limit_routes(site),
        *limit_action_routes(site, relay),
        shards_route(site),
        *Actions(site, relay, notice_change).routes(),
        *sign_in_routes(site),
        Mount("/static", StaticFiles(packages=[(__package__, "static")])),
    ]
