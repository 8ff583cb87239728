"""Shows one run, one step or one due time: what became of it, what it waits for, and the end of its log."""

import asyncio
import contextlib
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import ReadLog, Why
from ..messages.diagnoses import Explanation
from ..messages.errors import Refusal
from ..messages.logs import LogPage
from ..queries.dashboard import why_from_store
from ..queries.run_detail import RunDetail, run_detail
from ..sdk import BrokerError, DuelineError
from ..sdk.client.relay import Relay
from .action_outcomes import outcome_of_repair
from .charts import draw_runs
from .graphs import draw_steps
from .log_lines import TAIL_BYTES, tail_of
from .site import Site, allowed, caller_of
from .step_axis import draw_axis

_BROKER_PATIENCE_SECONDS = 1.0
_LOG_PATIENCE_SECONDS = 5.0


def run_route(site: Site, relay: Relay) -> Route:
    async def why(request: Request) -> Response:
        query, viewer = allowed(request, Why, request.query_params), caller_of(request).principal
        now = site.reader.clock()
        run = await site.read(why_from_store, query, now, viewer.scope("read"))
        if run.state == "queued" and not site.why_not_ready():
            with contextlib.suppress(TimeoutError, DuelineError, BrokerError):
                async with asyncio.timeout(_BROKER_PATIENCE_SECONDS):
                    run = await site.client_of(viewer, relay).why(run_id=run.run_id)
        detail = await site.read(run_detail, run, viewer, now)
        log_id = detail.kept_from or run.run_id
        log = await end_of_log(log_id) if log_id else None
        return await site.render(
            request,
            "why.html",
            run=run,
            detail=detail,
            drawing=draw_runs([run], with_deadlines=False),
            log=log,
            tail=tail_of(log) if isinstance(log, LogPage) else None,
            outcome=outcome_of_repair(request.query_params, run),
            # A thousand steps take too long for the node's event loop.
            **await asyncio.to_thread(_drawings_of_steps, run, detail, now),
        )

    async def end_of_log(run_id: str) -> LogPage | str:
        """Returns the end of a run's log, or why it cannot be read."""
        try:
            async with asyncio.timeout(_LOG_PATIENCE_SECONDS):
                return await site.read_log(ReadLog(run_id=run_id, last_bytes=TAIL_BYTES))
        except (TimeoutError, Refusal) as error:
            return str(error) or "the store of logs has not answered yet"

    return site.route("/why", why, "read")


def _drawings_of_steps(run: Explanation, detail: RunDetail, now: float) -> dict[str, Any]:
    steps = detail.steps
    return {
        "graph": draw_steps(steps, detail.critical_path, detail.step) if steps else None,
        "axis": None
        if detail.step
        else draw_axis(
            steps, detail.critical_path, detail.deadlines, run.timezone, None if run.close_time else now
        ),
    }
