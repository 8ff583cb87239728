"""Gives all pages their access check, their reads of the store and their templates."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urlencode

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ..messages.amounts import counted, format_duration
from ..messages.commands import Query, ReadLog
from ..messages.errors import Refusal, located
from ..messages.identities import Permission, Principal
from ..messages.log_text import harmless
from ..messages.logs import LogPage
from ..messages.plain_words import cause_words, reason_words, words
from ..messages.requests import read_command
from ..messages.scalars import count_reader, printable
from ..queries.dashboard import Reader
from ..queries.scoping import authorize, suggesting_within
from ..sdk import AsyncClient, BrokerError, DuelineError
from ..sdk.client.relay import Relay, Voucher
from . import formats
from .access import Access, Denied, refuse_other_sites
from .callers import NOBODY, Caller, Callers
from .graphs import shortened
from .statuses import STATUSES
from .store_reads import ReadingThreads

P = ParamSpec("P")
T = TypeVar("T")
Message = TypeVar("Message", bound=msgspec.Struct)
Question = TypeVar("Question", bound=Query)
Handler = Callable[[Request], Awaitable[Response]]

_CLIENT_TIMEOUT_SECONDS = 15.0
_EXPORT_PATIENCE_SECONDS = 300.0
# They tell of a button that has just been pressed, so no later page inherits them.
_OUTCOME_PARAMETERS = ("done", "subject", "already")

_FILTERS = (
    *(formats.tone, formats.prose, formats.as_json, formats.number, counted),
    *(formats.clock, formats.zone_name, formats.relative, printable, harmless),
    *(words, reason_words, cause_words),
)


class Site:
    def __init__(
        self,
        reader: Reader,
        access: Access,
        why_not_ready: Callable[[], str | None],
        count_denial: Callable[[], None] = lambda: None,
    ) -> None:
        self.reader = reader
        self.access = access
        self.callers = Callers(access, reader.credentials, reader.clock, count_denial)
        self.why_not_ready = why_not_ready
        self._threads = ReadingThreads()
        # A store of logs that hangs must not hold up the other pages.
        self._log_thread = ReadingThreads(1)
        # Nor may slow pages hold up a job's ping.
        self._prompt_thread = ReadingThreads(1)
        # Nor may a large export hold up pages.
        self._export_thread = ReadingThreads(1, _EXPORT_PATIENCE_SECONDS)
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= {each.__name__: each for each in _FILTERS} | {"duration": format_duration}
        self._templates.globals |= {
            "link": formats.link,
            "shortened": shortened,
            "percent_met": formats.percent_met,
            "new_request_id": lambda: uuid.uuid4().hex,
        }

    async def aclose(self) -> None:
        self._threads.close()
        self._log_thread.close()
        self._prompt_thread.close()
        self._export_thread.close()
        self.callers.close()

    def voucher(self, principal: Principal) -> Voucher:
        assert principal.identity is not None
        return partial(self.callers.signer.sign, principal.identity)

    def client_of(self, principal: Principal, relay: Relay) -> AsyncClient:
        """Returns a client whose commands are checked against a caller's roles, and recorded in its name."""
        return AsyncClient(
            relay.endpoint_of(self.voucher(principal)), timeout_seconds=_CLIENT_TIMEOUT_SECONDS
        )

    def route(self, path: str, handler: Handler, need: Permission | None, method: str = "GET") -> Route:
        """Returns a route that shows any refusal as a page. Its caller has `need` in some namespace.

        The handler checks the namespace itself, by `allowed` or through `client_of`.
        """

        async def guarded(request: Request) -> Response:
            try:
                if request.method == "POST":
                    refuse_other_sites(request)
                if need is None:
                    return await handler(request)
                caller = request.state.caller = await self.callers.of_browser(request)
                self.callers.require(caller, need, path)
                with suggesting_within(caller.principal):
                    return await handler(request)
            except Denied as denial:
                self.callers.count_denial()
                # A node without a token of its own answers 403 to one whose session has ended.
                is_signed_out = hasattr(request.state, "caller") and caller_of(request).proof is None
                if not (denial.status == 401 or is_signed_out):
                    return await self.problem(request, denial.status, str(denial))
                problem = None if method == "GET" else "Nothing was done, since you are not signed in."
                values = {"back": _here(request), "problem": problem}
                return await self.render(request, "sign_in.html", denial.status, **values)
            except (Refusal, DuelineError) as error:
                # The gateway has counted those that it made.
                if isinstance(error, Refusal) and error.code == "denied":
                    self.callers.count_denial()
                return await self.problem(request, STATUSES.get(error.code, 500), str(error))
            except BrokerError as error:
                return await self.problem(request, 503, str(error))

        return Route(path, guarded, methods=[method])

    async def read(
        self, query: Callable[Concatenate[Any, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Calls `query` on a reading thread, with the store as its first argument."""
        return await self._threads.run(lambda: self.reader.read(query, *arguments, **options))

    async def read_promptly(
        self, query: Callable[Concatenate[Any, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Does as `read`, for a small query that must not wait behind pages."""
        return await self._prompt_thread.run(lambda: self.reader.read(query, *arguments, **options))

    async def read_slowly(
        self, query: Callable[Concatenate[Any, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Does as `read`, for an export that may take minutes."""
        return await self._export_thread.run(lambda: self.reader.read(query, *arguments, **options))

    async def end_of_log(self, run_id: str) -> int:
        return await self._log_thread.run(lambda: self.reader.end_of_log(run_id))

    async def read_log(self, query: ReadLog) -> LogPage:
        return await self._log_thread.run(lambda: self.reader.read_log(query))

    async def render(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        caller = caller_of(request)
        shared = {
            "path": request.scope["path"],
            "here": _here(request),
            "given": request.query_params,
            "now": self.reader.clock(),
            # As in `viewer.may("operate", namespace)`. `proof` is None for one who has not signed in.
            "viewer": caller.principal,
            "proof": caller.proof,
            "has_token": self.access.has_token,
            "not_ready": self.why_not_ready() if caller.principal.may_somewhere("read") else None,
        }
        # Not on the reading threads: the page that says that the store hangs must not wait for it.
        html = await asyncio.to_thread(lambda: self._templates.get_template(template).render(shared | values))
        return HTMLResponse(html, status)

    async def problem(self, request: Request, status: int, message: str) -> Response:
        return await self.render(request, "problem.html", status, code=status, message=message)


def _here(request: Request) -> str:
    """Returns the page to come back to. For a form that was sent, it is the one that the form names."""
    if request.method == "POST":
        return request.query_params.get("back", "/")
    kept = {name: value for name, value in request.query_params.items() if name not in _OUTCOME_PARAMETERS}
    return f"{request.scope['path']}?{urlencode(kept)}".rstrip("?")


def caller_of(request: Request) -> Caller:
    """Returns who asked for a page, if its route has looked."""
    return getattr(request.state, "caller", NOBODY)


def allowed(request: Request, kind: type[Question], fields: Mapping[str, object]) -> Question:
    """Returns a page's query, narrowed to its caller's namespaces. Raises Refusal if it is denied."""
    return authorize(caller_of(request).principal, checked(kind, fields))


def checked(kind: type[Message], fields: Mapping[str, object]) -> Message:
    """Returns a page's parameters as a message, checked like any other. Empty ones are left out."""
    given = {name: value for name, value in fields.items() if value != ""}
    message = read_command(given | {"type": kind.__struct_config__.tag})
    assert isinstance(message, kind)
    return message


def number_in(request: Request, name: str, highest: int) -> int | None:
    """Returns a parameter that counts from 1, if it is given."""
    written = request.query_params.get(name)
    try:
        return count_reader(1, highest)(written) if written else None
    except Refusal as refusal:
        raise Refusal(*located(name, refusal)) from None


def see_other(address: str) -> Response:
    return RedirectResponse(address, 303)
