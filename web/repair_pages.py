"""Shows what a rerun or a skip would do. The node works that out by a dry run of the very command."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import Describe, Why
from ..messages.definition import Definition
from ..messages.instants import to_datetime
from ..messages.names import RunKey, parse_run_id, split_key
from ..messages.repairs import PlannedRun
from ..messages.states import OPEN_STATES
from ..queries.dashboard import why_from_store
from ..queries.present_definitions import present_definition, present_definitions
from ..sdk import DuelineError
from ..sdk.client.relay import Relay
from .formats import clock
from .site import Site, allowed, caller_of
from .statuses import STATUSES


class Planned(NamedTuple):
    namespace: str
    schedule: str
    time: datetime
    timezone: str
    steps: list[str] | None
    is_waiting: bool


def repair_routes(site: Site, relay: Relay) -> list[Route]:
    async def rerun(request: Request) -> Response:
        given, principal = request.query_params, caller_of(request).principal
        query = allowed(request, Why, given)
        principal.require("operate", query.namespace, "rerun")
        run = await site.read(why_from_store, query, site.reader.clock(), principal.scope("read"))
        definition = await site.read(present_definition, run.namespace, run.schedule)
        steps, downstream = _named_steps(given.get("steps", ""), definition), "downstream" in given
        render = partial(
            site.render,
            request,
            "rerun.html",
            address={"namespace": run.namespace, "schedule": run.schedule},
            time=run.time,
            zone=definition.times.timezone,
            steps=definition.graph.order,
        )
        try:
            result = await site.client_of(principal, relay).rerun(
                run.schedule,
                None if query.run_id else run.time,
                run_id=query.run_id,
                namespace=run.namespace,
                steps=steps,
                downstream=downstream,
                dry_run=True,
            )
        except DuelineError as error:
            return await render(STATUSES.get(error.code, 500), problem=str(error))
        definitions = await site.read(present_definitions, {_parts(each).key for each in result.run_ids})
        return await render(
            200,
            problem=None,
            plan=[_planned(each, definitions) for each in result.runs],
            left_out=result.left_out,
            named_steps=steps,
            downstream=downstream,
        )

    async def skip(request: Request) -> Response:
        given, principal = request.query_params, caller_of(request).principal
        query = allowed(request, Describe, given)
        principal.require("operate", query.namespace, "skip")
        zone = (await site.read(present_definition, query.namespace, query.schedule)).times.timezone
        address, written = {"namespace": query.namespace, "schedule": query.schedule}, given.get("time", "")
        render = partial(site.render, request, "skip.html", address=address, zone=zone)
        try:
            result = await site.client_of(principal, relay).skip(
                query.schedule, written.strip() or None, namespace=query.namespace, dry_run=True
            )
        except DuelineError as error:
            return await render(STATUSES.get(error.code, 500), problem=str(error), written=written)
        time = to_datetime(_parts(result.run_id).nominal_time)
        return await render(
            200,
            problem=None,
            # A link names its time in UTC, and the field is in the schedule's zone.
            written=clock(time, zone) if written == time.isoformat() else written,
            time=time,
            earlier_state=result.earlier_state,
            has_ended=result.earlier_state not in (None, *OPEN_STATES),
        )

    return [site.route("/rerun", rerun, "operate"), site.route("/skip", skip, "operate")]


def _named_steps(choice: str, definition: Definition) -> list[str]:
    """Returns the `steps` of a rerun for "", "all" or "from:NAME"."""
    if choice == "all":
        return [name for name, step in definition.graph.steps.items() if not step.after]
    return [choice.removeprefix("from:")] if choice else []


def _planned(run: PlannedRun, definitions: Mapping[str, Definition]) -> Planned:
    key, time, _ = _parts(run.run_id)
    zone = definitions.get(key, Definition()).times.timezone
    return Planned(*split_key(key), to_datetime(time), zone, run.steps, run.is_waiting)


def _parts(run_id: str) -> RunKey:
    parts = parse_run_id(run_id)
    assert parts is not None
    return parts
