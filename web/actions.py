"""Carries out the dashboard's buttons. Each form has a request_id, so sending it twice does no harm."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import Describe
from ..messages.errors import Refusal
from ..messages.limits import MAX_VALUE_BYTES
from ..messages.names import key_of_id, parse_run_id, schedule_key, split_key
from ..queries.backfills import open_runs_of_backfill
from ..queries.change_effects import changes_nothing, is_undecided
from ..sdk import AsyncClient, BrokerError, DuelineError, NotFound
from ..sdk.client.relay import Relay
from .body_limits import read_form
from .formats import link
from .site import Site, caller_of, checked, see_other
from .statuses import STATUSES

_FIELDS = {
    "pause": ("note",),
    "resume": ("note", "catch_up"),
    "trigger": ("input", "overlap"),
    "backfill": ("from", "to", "only", "overlap", "ignore_upstream"),
    "cancel_run": ("run_id",),
    "rerun": ("time", "run_id", "steps", "downstream", "note"),
    "skip": ("time", "note"),
}
_JSON_FIELDS = ("input", "catch_up", "ignore_upstream", "steps", "downstream")
# A form spends up to three bytes on each of an input's.
_MAX_FORM_BYTES = 4 * MAX_VALUE_BYTES
_DECISION_SECONDS = 2.0
_POLL_SECONDS = 0.05


class Actions:
    def __init__(self, site: Site, relay: Relay, on_change: Callable[[], None]) -> None:
        self._site = site
        self._relay = relay
        self._on_change = on_change

    def routes(self) -> list[Route]:
        route = self._site.route
        return [route(f"/actions/{kind}", partial(self._act, kind), "operate", "POST") for kind in _FIELDS]

    async def _act(self, kind: str, request: Request) -> Response:
        site, principal = self._site, caller_of(request).principal
        form = await read_form(request, _MAX_FORM_BYTES)
        address = _address(form)
        principal.require("operate", address["namespace"], kind)

        async def not_done(status: int, problem: str, *, is_unknown: bool = False) -> Response:
            values = {"kind": kind, "form": form, "address": address, "is_unknown": is_unknown}
            return await site.render(request, "action.html", status, problem=problem, **values)

        if reason := site.why_not_ready():
            return await not_done(503, f"this node is not ready: {reason}", is_unknown="again" in form)
        try:
            names = ("request_id", *_FIELDS[kind])
            command = {"type": kind, **address, **{n: _value(n, form[n]) for n in names if n in form}}
            was_already = await self._changes_nothing(command)
        except Refusal as refusal:
            is_unknown = refusal.code == "unavailable" and "again" in form
            return await not_done(STATUSES[refusal.code], str(refusal), is_unknown=is_unknown)
        try:
            result = await self._send(site.client_of(principal, self._relay), command, form)
        except (Refusal, DuelineError, BrokerError) as error:
            code = "unavailable" if isinstance(error, BrokerError) else error.code
            return await not_done(STATUSES.get(code, 500), str(error), is_unknown=code == "unavailable")
        finally:
            self._on_change()
        if run_id := result and (result["run_ids"][0] if kind == "rerun" else result.get("run_id")):
            await self._await_decision(run_id)
        if kind in ("rerun", "skip"):
            return see_other(link("/why", run_id=run_id, done=kind, already=int(was_already)))
        ids = {"run_id": form.get("run_id")} | (result or {})
        subject, already = ids.get("backfill_id") or ids["run_id"], int(was_already or result is None)
        return see_other(link("/schedule", **address, done=kind, subject=subject, already=already))

    async def _send(
        self, client: AsyncClient, command: dict[str, Any], form: Mapping[str, str]
    ) -> dict[str, Any] | None:
        """Returns the command's result, or None for the cancel of a backfill that had nothing left."""
        [result] = await client.send_changes([command])
        run_id = command.get("run_id", "")
        if command["type"] == "cancel_run" and key_of_id(run_id) and not parse_run_id(run_id):
            if isinstance(result, NotFound):
                result = None
            if "stop_sent" in form and not isinstance(result, DuelineError):
                sent = await self._site.read(open_runs_of_backfill, run_id)
                results = await client.send_changes([{"type": "cancel_run", "run_id": each} for each in sent])
                result = next((r for r in results if isinstance(r, DuelineError)), {} if sent else result)
        if isinstance(result, DuelineError):
            raise result
        return None if result is None else dict(result)

    async def _changes_nothing(self, command: dict[str, Any]) -> bool:
        key = schedule_key(command["namespace"], command["schedule"])
        return await self._site.read(changes_nothing, key, command, self._site.reader.clock())

    async def _await_decision(self, run_id: str) -> None:
        """Waits a moment for `overlap` to decide, so that the next page can tell whether the run began."""
        with contextlib.suppress(TimeoutError, Refusal):
            async with asyncio.timeout(_DECISION_SECONDS):
                while await self._site.read(is_undecided, run_id):
                    await asyncio.sleep(_POLL_SECONDS)


def _address(form: Mapping[str, str]) -> dict[str, str]:
    """Returns the schedule that a form is about. A run's id outweighs the names beside it."""
    key = key_of_id(form.get("run_id", ""))
    namespace, name = split_key(key) if key else (form.get("namespace", ""), form.get("schedule", ""))
    fields = {"namespace": namespace, "schedule": name, "request_id": form.get("request_id", "")}
    subject = checked(Describe, fields)
    return {"namespace": subject.namespace, "schedule": subject.schedule}


def _value(name: str, text: str) -> object:
    if name not in _JSON_FIELDS:
        return text
    try:
        return msgspec.json.decode(text.strip() or "null")
    except (msgspec.DecodeError, RecursionError) as error:
        problem = str(error).removeprefix("JSON is malformed: ")
        raise Refusal(f"{name}: is not valid JSON: {problem}") from None
