"""Shows one schedule, and the preview of its backfill."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import Backfill, Describe, ListRuns
from ..messages.errors import Refusal
from ..queries.backfills import preview_backfill
from ..queries.inactive_spans import InactiveSpan
from ..queries.schedule_detail import NOT_RUN_STATES, schedule_detail
from ..queries.scoping import as_seen_by
from .action_outcomes import outcome_of
from .charts import Lane, draw_runs
from .site import Site, allowed, caller_of, checked

_RUNS_A_PAGE = 20
_TABS = [
    ("", "All", None),
    ("failed timed_out lost", "Failed", None),
    (" ".join(NOT_RUN_STATES), "Not run", None),
    ("cancelled terminated", "Stopped", None),
]


def schedule_routes(site: Site) -> list[Route]:
    async def schedule(request: Request) -> Response:
        given = request.query_params
        subject = allowed(request, Describe, given)
        address = {"namespace": subject.namespace, "schedule": subject.schedule}
        listing = {"state": given.get("state", "").split() or None, "page": given.get("page")}
        query = allowed(request, ListRuns, {**address, **listing, "limit": _RUNS_A_PAGE})
        viewer, now = caller_of(request).principal, site.reader.clock()
        detail = await site.read(schedule_detail, query, given.get("subject", ""), now, viewer.scope("read"))
        detail = detail._replace(description=as_seen_by(viewer, detail.description))
        drawing = draw_runs(detail.runs.items)
        return await site.render(
            request,
            "schedule.html",
            **detail._asdict(),
            drawing=drawing,
            rows=sorted([*drawing.lanes, *detail.spans], key=_place, reverse=True),
            tabs=_TABS,
            address=address,
            outcome=outcome_of(given, detail),
        )

    async def backfill(request: Request) -> Response:
        subject = allowed(request, Describe, request.query_params)
        address = {"namespace": subject.namespace, "schedule": subject.schedule}
        render = partial(site.render, request, "backfill.html", address=address)
        try:
            command = checked(Backfill, request.query_params)
            preview = await site.read(preview_backfill, command, site.reader.clock())
        except Refusal as refusal:
            if refusal.code != "invalid":
                raise
            return await render(400, preview=None, problem=str(refusal))
        return await render(200, command=command, preview=preview, problem=None)

    return [site.route("/schedule", schedule, "read"), site.route("/backfill", backfill, "read")]


def _place(row: Lane | InactiveSpan) -> float:
    """Returns a row's time. A span comes just after the last due time that it does not hold."""
    if isinstance(row, InactiveSpan):
        return row.after + 0.5
    return (row.run.nominal_time or row.run.time).timestamp()
