"""Shows the pools, the maintenance windows and the history of changes."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..definitions.pool_reader import read_pool
from ..messages.commands import ListHistory, ListPools, ListWindows
from ..messages.names import ALL_NAMESPACES, schedule_key
from ..messages.windows import WindowStatus
from ..queries.history import list_history
from ..queries.pools import list_pools
from ..queries.present_definitions import defined_windows, present_definitions
from .site import Site, allowed, caller_of

_POOLS_A_PAGE = 20
_WINDOWS_A_PAGE = 1_000
_CHANGES_A_PAGE = 50
_WINDOW_STATES = ("in_force", "upcoming", "over")


def limit_routes(site: Site) -> list[Route]:
    async def pools(request: Request) -> Response:
        query = allowed(request, ListPools, _listing(request, _POOLS_A_PAGE, "pool"))
        found = await site.read(list_pools, query)
        slots = [each.definition and read_pool(each.definition).slots for each in found.items]
        return await site.render(request, "pools.html", pools=found, slots_of_pools=slots)

    async def windows(request: Request) -> Response:
        query = allowed(request, ListWindows, _listing(request, _WINDOWS_A_PAGE, "window"))
        found = await site.read(defined_windows, query, site.reader.clock())
        in_order = sorted(found.items, key=lambda each: _place(each[0]))
        return await site.render(request, "windows.html", windows=in_order, next_page=found.next_page)

    async def history(request: Request) -> Response:
        viewer = caller_of(request).principal
        query = allowed(request, ListHistory, _listing(request, _CHANGES_A_PAGE, "schedule", "kind", "by"))
        found = await site.read(list_history, query, with_access=viewer.may_do_everything)
        is_of_schedule = query.schedule and query.kind == "schedule" and query.namespace != ALL_NAMESPACES
        keys = [schedule_key(query.namespace, query.schedule or "")] if is_of_schedule else []
        definitions = await site.read(present_definitions, keys)
        return await site.render(
            request,
            "history.html",
            changes=found.items,
            next_page=found.next_page,
            address={"namespace": query.namespace, "schedule": query.schedule} if is_of_schedule else None,
            zone=next((each.times.timezone for each in definitions.values()), "UTC"),
        )

    pages = {"/pools": pools, "/windows": windows, "/history": history}
    return [site.route(path, page, "read") for path, page in pages.items()]


def _place(window: WindowStatus) -> tuple[int, float]:
    time = window.start_time.timestamp() if window.start_time else 0.0
    return _WINDOW_STATES.index(window.state), -time if window.state == "over" else time


def _listing(request: Request, limit: int, *names: str) -> dict[str, object]:
    given = request.query_params
    fields: dict[str, object] = {name: given.get(name) for name in ("page", *names)}
    return fields | {"namespace": given.get("namespace", "").strip() or ALL_NAMESPACES, "limit": limit}
