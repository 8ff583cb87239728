"""Shows the present: what is broken, all the schedules of one finding, and what is running and waiting."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import ListRuns, SlaReport
from ..messages.errors import Refusal, problems_of, unknown
from ..messages.names import ALL_NAMESPACES
from ..messages.scalars import count_reader
from ..messages.states import OPEN_STATES
from ..queries.dashboard import upcoming
from ..queries.deadline_totals import compliance
from ..queries.open_runs import list_open_runs
from ..queries.runs import list_runs
from ..queries.shards import list_shards
from .deadline_pages import last_days, today_of
from .diagnoses import Diagnoses
from .selections import Selections
from .site import Site, allowed, caller_of

_OVERVIEW_ROWS = 8
_ROWS_A_PAGE = 50
_STATES = {"": [], "running": ["running"], "waiting": sorted(OPEN_STATES - {"running"})}


class Overview:
    def __init__(self, site: Site, selections: Selections, diagnoses: Diagnoses) -> None:
        self._site = site
        self._selections = selections
        self._diagnoses = diagnoses

    def routes(self) -> list[Route]:
        pages = {"/": self._overview, "/finding": self._finding, "/runs": self._open_runs}
        return [self._site.route(path, page, "read") for path, page in pages.items()]

    async def _overview(self, request: Request) -> Response:
        site, selections, viewer = self._site, self._selections, caller_of(request).principal
        now, today = site.reader.clock(), today_of(site)
        everything = allowed(request, SlaReport, {"namespace": ALL_NAMESPACES})
        health, counts, totals, open_runs = await asyncio.gather(
            self._diagnoses.health(viewer),
            selections.count(everything, []),
            selections.read_totals(compliance, everything, last_days(7, today), today),
            selections.read(list_open_runs, everything, _OVERVIEW_ROWS),
        )
        latest = allowed(
            request, ListRuns, {"namespace": ALL_NAMESPACES, "limit": _OVERVIEW_ROWS, "until": now}
        )
        return await site.render(
            request,
            "overview.html",
            **health._asdict(),
            counts=counts,
            compliance=totals,
            # A shard's figures are of all namespaces.
            shards=(await site.read(list_shards, now)).items if viewer.may("read", None) else [],
            open_runs=open_runs,
            upcoming=await site.read(upcoming, everything, _OVERVIEW_ROWS, now),
            latest=(await site.read(list_runs, latest)).items,
        )

    async def _finding(self, request: Request) -> Response:
        given = request.query_params
        diagnosis, doubt = await self._diagnoses.health(caller_of(request).principal)
        wanted = given.get("code"), given.get("fault"), "over" not in given
        findings = diagnosis.findings if diagnosis else []
        finding = next((each for each in findings if (each.code, each.fault, each.ongoing) == wanted), None)
        return await self._site.render(
            request, "finding.html", diagnosis=diagnosis, doubt=doubt, finding=finding
        )

    async def _open_runs(self, request: Request) -> Response:
        given = request.query_params
        place, namespaces = await self._selections.place(request)
        query = allowed(request, ListRuns, place)
        if (state := given.get("state", "")) not in _STATES:
            raise Refusal(f"state: {unknown(state, filter(None, _STATES))}")
        with problems_of("page"):
            offset = count_reader(0, 2**31)(given.get("page") or 0)
        found = await self._selections.read(list_open_runs, query, _ROWS_A_PAGE, _STATES[state], offset)
        count = {"running": found.running, "waiting": found.waiting}.get(state, found.total)
        return await self._site.render(
            request,
            "open_runs.html",
            open_runs=found,
            namespace=query.namespace,
            namespaces=namespaces,
            next_page=offset + _ROWS_A_PAGE if offset + _ROWS_A_PAGE < count else None,
        )
