"""Shows the schedules that match a search."""

import asyncio

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import ListSchedules
from ..queries import dashboard
from ..queries.search import read_search
from .selections import Selections
from .site import Site, allowed

_ROWS_A_PAGE = 50


def search_route(site: Site, selections: Selections) -> Route:
    async def schedules(request: Request) -> Response:
        given = request.query_params
        place, namespaces = await selections.place(request)
        listing = {"state": given.get("state"), "page": given.get("page"), "limit": _ROWS_A_PAGE}
        query = allowed(request, ListSchedules, {"namespace": place["namespace"], **listing})
        words, labels = await selections.read(read_search, query, given.get("q", ""))
        query = replace(query, labels=labels)
        counts, found = await asyncio.gather(
            selections.count(query, words), site.read(dashboard.search, query, words, site.reader.clock())
        )
        values = {"counts": counts, "found": found, "namespaces": namespaces, "namespace": query.namespace}
        return await site.render(request, "schedules.html", 200, **values)

    return site.route("/schedules", schedules, "read")
