"""Carries out the dashboard's buttons. Each form has a request_id, so sending it twice does no harm."""

import json
from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.errors import Refusal
from ..sdk import DuelineError, Unavailable
from ..sdk.client.relay import Relay
from .body_limits import read_form
from .formats import link
from .site import Site, caller_of, see_other

_FIELDS = {
    "pause": ("note",),
    "resume": ("note", "catch_up"),
    "trigger": ("input", "overlap"),
    "backfill": ("from", "to", "only"),
    "cancel_run": ("run_id",),
}
_JSON_FIELDS = ("input", "catch_up")


def action_routes(site: Site, relay: Relay, on_change: Callable[[], None]) -> list[Route]:
    async def act(kind: str, request: Request) -> Response:
        form = await read_form(request)
        names = ("namespace", "schedule", "request_id", *_FIELDS[kind])
        fields = {name: _value(name, form[name]) for name in names if name in form}
        if reason := site.why_not_ready():
            raise Unavailable(f"nothing was changed, since this node is not ready: {reason}")
        client = site.client_of(caller_of(request).principal, relay)
        [result] = await client.send_changes([{"type": kind, **fields}])
        if isinstance(result, DuelineError):
            raise result
        on_change()
        return see_other(
            link("/schedule", namespace=form.get("namespace"), schedule=form.get("schedule"), done=kind)
        )

    return [site.route(f"/actions/{kind}", partial(act, kind), "operate", "POST") for kind in _FIELDS]


def _value(name: str, text: str) -> object:
    if name not in _JSON_FIELDS:
        return text
    try:
        return json.loads(text.strip() or "null")
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{name}: is not valid JSON: {error}") from None
