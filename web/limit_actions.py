"""Carries out an admin's buttons on pools and windows. Pressing one twice does the same as once."""

import contextlib

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import DeleteWindow, ListPools
from ..messages.errors import Refusal
from ..queries.pools import list_pools
from ..sdk import NotFound
from ..sdk.client.relay import Relay
from .body_limits import read_form
from .formats import link
from .site import Site, caller_of, checked, see_other

# A note has up to 8 KiB, and a form spends up to three bytes on each.
_MAX_FORM_BYTES = 32 * 1024


def limit_action_routes(site: Site, relay: Relay) -> list[Route]:
    async def put_pool(request: Request) -> Response:
        form, principal = await read_form(request, _MAX_FORM_BYTES), caller_of(request).principal
        query = checked(ListPools, {name: form.get(name, "") for name in ("namespace", "pool")})
        principal.require("administer", query.namespace, "put_pool")
        if query.pool is None or "slots" not in form:
            raise Refusal("pool and slots: are both required")
        pools = await site.read(list_pools, query)
        definition = next((each.definition for each in pools.items), None) or {}
        slots = int(form["slots"][:19]) if form["slots"].isdecimal() else form["slots"]
        await site.client_of(principal, relay).put_pool(
            query.pool, definition | {"slots": slots}, namespace=query.namespace, note=form.get("note")
        )
        return see_other(link("/pools", namespace=query.namespace, pool=query.pool, done="put_pool"))

    async def delete_window(request: Request) -> Response:
        form, principal = await read_form(request, _MAX_FORM_BYTES), caller_of(request).principal
        command = checked(DeleteWindow, {name: form.get(name, "") for name in ("namespace", "window")})
        principal.require("administer", command.namespace, "delete_window")
        with contextlib.suppress(NotFound):
            await site.client_of(principal, relay).delete_window(
                command.window, namespace=command.namespace, note=form.get("note")
            )
        return see_other(link("/windows", namespace=command.namespace, done="delete_window"))

    return [
        site.route(f"/actions/{act.__name__}", act, "administer", "POST") for act in (put_pool, delete_window)
    ]
