"""Shows the shards."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import Shards
from ..queries.shards import list_shards
from .site import Site, allowed


def shards_route(site: Site) -> Route:
    async def shards(request: Request) -> Response:
        allowed(request, Shards, {})
        cluster = await site.read(list_shards, site.reader.clock())
        return await site.render(request, "shards.html", shards=cluster.items, cluster=cluster)

    return site.route("/shards", shards, "read")
