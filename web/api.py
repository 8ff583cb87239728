"""Serves the JSON API, which takes the messages of AMQP as a POST each."""

import asyncio
import time
from contextlib import AsyncExitStack
from functools import partial
from typing import Literal, get_args

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..messages.codec import CONTENT_TYPES, Encoding, decode_request, encode, encoding_of
from ..messages.commands import Query
from ..messages.dead_letters import DeadLetterRequest
from ..messages.errors import Refusal, located
from ..messages.identities import Principal
from ..messages.limits import MAX_BODY_BYTES
from ..messages.replies import success
from ..messages.requests import read_log_chunk
from ..messages.scalars import printable
from ..messages.tokens import LACKS_ROLE
from ..queries.scoping import authorize_report
from ..sdk import DuelineError, Unavailable
from ..sdk.client.endpoint import Inbox
from ..sdk.client.relay import Relay
from .access import Denied, refuse_other_sites
from .body_limits import LargeReplies, read_body
from .callers import Caller
from .openapi import openapi_description
from .site import Site
from .statuses import STATUSES

_QUERY_TYPES = [kind.__struct_config__.tag for kind in get_args(Query)]
# Large bodies are held until they have been answered, so others wait unread.
_MAX_LARGE_BODIES = 8
# Bodies of logs are checked on the event loop, which is given at most a tenth of its time for that.
_LOG_REST_FACTOR = 9


class _Error(msgspec.Struct):
    code: str


class _Outcome(msgspec.Struct):
    """Just enough of a reply to choose its status."""

    error: _Error | None = None


class Api:
    def __init__(self, site: Site, relay: Relay) -> None:
        self._site = site
        self._callers = site.callers
        self._relay = relay
        self._large_bodies = asyncio.Semaphore(_MAX_LARGE_BODIES)
        self._large_logs = asyncio.Semaphore(_MAX_LARGE_BODIES)
        self._checking_logs = asyncio.Lock()
        self._replies = LargeReplies()

    def routes(self) -> list[Route]:
        return [
            Route("/api/commands", partial(self._post, "commands"), methods=["POST"]),
            Route("/api/events", partial(self._post, "events"), methods=["POST"]),
            Route("/api/logs", partial(self._post, "logs"), methods=["POST"]),
            Route("/api/dead-letters", partial(self._post, "dead-letters"), methods=["POST"]),
            Route("/api/openapi.json", self._describe),
        ]

    async def _post(self, inbox: Inbox | Literal["logs", "dead-letters"], request: Request) -> Response:
        encoding: Encoding = "json"
        room = AsyncExitStack()
        try:
            refuse_other_sites(request)
            encoding = _encoding_of(request)
            caller = await self._callers.of_program(request)
            self._admit(caller, inbox)
            sender = self._site.voucher(caller.principal)
            slots = self._large_logs if inbox == "logs" else self._large_bodies
            body = await read_body(request, MAX_BODY_BYTES, lambda: room.enter_async_context(slots))
            if caller.proof is None and not _only_reads(decode_request(body, encoding)):
                raise self._site.access.lacks_token(to_change=True)
            if reason := self._site.why_not_ready():
                raise Unavailable(f"this node is not ready: {reason}")
            if inbox == "dead-letters":
                result = await self._relay.handle_dead_letters(_dead_letter_request(body, encoding))
                reply = encode(success(result), encoding)
            elif inbox == "logs":
                await self._check_logs(body, encoding, caller.principal)
                await self._relay.send_logs(body, encoding, sender)
                reply = encode(success({}), encoding)
            else:
                reply = await self._relay.ask(inbox, body, encoding, sender)
            response = self._replies.response(reply, _status_of(reply, encoding), CONTENT_TYPES[encoding])
            if response.status_code == 403:
                response.headers["www-authenticate"] = LACKS_ROLE
            return response
        except (Denied, Refusal, DuelineError) as error:
            return self._failure(error, encoding)
        finally:
            await room.aclose()

    def _admit(self, caller: Caller, inbox: str) -> None:
        """Refuses, before its body is read, a request that no message could make allowed."""
        if inbox == "dead-letters":
            if caller.proof is None:
                raise self._site.access.lacks_token(to_change=True)
            # A letter may be of any namespace, or of none that can be told.
            caller.principal.require("administer", None, "dead letters")
        else:
            self._callers.require(caller, "read" if inbox == "commands" else "report", f"/api/{inbox}")

    async def _check_logs(self, body: bytes, encoding: Encoding, sender: Principal) -> None:
        """Refuses the whole body if a chunk is wrong, which the log writer could not tell its sender."""
        async with self._checking_logs:
            began = time.thread_time()
            try:
                message = decode_request(body, encoding)
                for position, item in enumerate(message if isinstance(message, list) else [message], 1):
                    try:
                        authorize_report(sender, read_log_chunk(item))
                    except Refusal as refusal:
                        raise Refusal(*located(f"chunk {position}", refusal), code=refusal.code) from None
            finally:
                await asyncio.sleep((time.thread_time() - began) * _LOG_REST_FACTOR)

    async def _describe(self, request: Request) -> Response:
        try:
            caller = await self._callers.of_program(request)
            if not caller.principal.holdings:
                self._callers.require(caller, "read", "/api/openapi.json")
        except (Denied, Refusal) as error:
            return self._failure(error, "json")
        return JSONResponse(openapi_description())

    def _failure(self, error: Denied | Refusal | DuelineError, encoding: Encoding) -> Response:
        code = "denied" if isinstance(error, Denied) else error.code
        status = error.status if isinstance(error, Denied) else STATUSES[code]
        body = encode({"ok": False, "error": {"code": code, "message": str(error)}}, encoding)
        response = Response(body, status, media_type=CONTENT_TYPES[encoding])
        if code == "denied":
            self._callers.count_denial()
            if status == 401 or not isinstance(error, Denied):
                response.headers["www-authenticate"] = "Bearer" if status == 401 else LACKS_ROLE
        return response


def _encoding_of(request: Request) -> Encoding:
    content_type = request.headers.get("content-type")
    # What `curl -d` calls a body when it is not told otherwise.
    return "json" if content_type == "application/x-www-form-urlencoded" else encoding_of(content_type)


def _only_reads(message: object) -> bool:
    """Returns whether all are queries. An unknown type is not: it would be written as a dead letter."""
    items = message if isinstance(message, list) else [message]
    return all(isinstance(item, dict) and item.get("type") in _QUERY_TYPES for item in items)


def _dead_letter_request(body: bytes, encoding: Encoding) -> DeadLetterRequest:
    try:
        return msgspec.convert(decode_request(body, encoding), DeadLetterRequest)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(f"body: {printable(str(error)[:200])}") from None


def _status_of(reply: bytes, encoding: Encoding) -> int:
    read = msgspec.json.decode if encoding == "json" else msgspec.msgpack.decode
    outcome = read(reply, type=_Outcome | list[msgspec.Raw])
    return STATUSES.get(outcome.error.code, 500) if isinstance(outcome, _Outcome) and outcome.error else 200
