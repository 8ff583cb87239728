"""Shows a schedule's steps over its due times, and its upstreams and dependants."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import Describe
from ..messages.instants import LATEST_INSTANT
from ..queries.related_runs import dependencies
from ..queries.step_grid import step_grid
from .formats import tone
from .graphs import draw_dependencies
from .site import Site, allowed, caller_of, number_in


def pipeline_routes(site: Site) -> list[Route]:
    async def grid(request: Request) -> Response:
        query = allowed(request, Describe, request.query_params)
        until = number_in(request, "page", int(LATEST_INSTANT)) or int(LATEST_INSTANT)
        found = await site.read(step_grid, query, until)
        troubled = [
            name
            for name, cells in found.rows.items()
            if any(cell and tone(cell.state) == "bad" for cell in cells)
        ]
        return await site.render(request, "grid.html", address=_address(query), grid=found, troubled=troubled)

    async def around(request: Request) -> Response:
        query = allowed(request, Describe, request.query_params)
        found = await site.read(dependencies, query, caller_of(request).principal, site.reader.clock())
        return await site.render(
            request,
            "dependencies.html",
            address=_address(query),
            found=found,
            graph=await asyncio.to_thread(draw_dependencies, found),
        )

    return [site.route("/grid", grid, "read"), site.route("/dependencies", around, "read")]


def _address(query: Describe) -> dict[str, str]:
    return {"namespace": query.namespace, "schedule": query.schedule}
