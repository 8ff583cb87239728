"""Finds who has sent an HTTP request, from its token, its session or a trusted proxy's header."""

import secrets
from collections.abc import Callable
from typing import Literal, NamedTuple

from starlette.requests import Request

from ..messages.identities import (
    BUILT_IN,
    LOCAL_READER,
    NODE_TOKEN,
    Grant,
    Permission,
    Principal,
    principal_of,
)
from ..messages.instants import format_instant
from ..messages.tokens import TOKEN_PREFIX, hash_token
from ..queries.credentials import Credentials
from .access import Access, Denied
from .store_reads import ReadingThreads

SESSION_SECONDS = 7 * 86_400

# The cookies of the node's own token begin with this, and their rows name no token.
_OF_NODE = "n."
_OF_TOKEN = "t."


class Caller(NamedTuple):
    principal: Principal
    # None for a request that proves nothing.
    proof: Literal["token", "session", "proxy"] | None = None


NOBODY = Caller(Principal(None))


class Callers:
    """Remembers nothing, so that a sign-out or a revocation on one node holds on all at once."""

    def __init__(
        self,
        access: Access,
        credentials: Credentials,
        clock: Callable[[], float],
        count_denial: Callable[[], None],
    ) -> None:
        self.access = access
        self.signer = credentials.signer
        self.count_denial = count_denial
        self._credentials = credentials
        self._clock = clock
        # Apart from the pages' threads, so that a slow page holds up no program.
        self._threads = ReadingThreads(2)

    def close(self) -> None:
        self._threads.close()

    async def of_program(self, request: Request) -> Caller:
        """Returns an API request's caller. Cookies are ignored, so a browser lends it no session."""
        return (
            await self._by_bearer(request, must_be_known=self.access.has_token)
            or await self._by_proxy(request)
            or self._by_address(request)
        )

    async def of_browser(self, request: Request) -> Caller:
        """Returns a page's caller. A proxy in front may add a bearer token of its own, which is ignored."""
        return (
            await self._by_bearer(request, must_be_known=False)
            or await self._by_proxy(request)
            or await self._by_session(request)
            or self._by_address(request)
        )

    def require(self, caller: Caller, permission: Permission, what: str) -> None:
        """Raises Denied or Refusal unless the caller has the permission in some namespace."""
        if caller.proof is None and not caller.principal.may_somewhere(permission):
            raise self.access.lacks_token(to_change=permission != "read")
        caller.principal.require_somewhere(permission, what)

    async def of_token(self, offered: str) -> Principal | None:
        """Returns whose token it is, if anybody's. Raises Denied for one that has expired."""
        if self.access.is_token(offered):
            return BUILT_IN[NODE_TOKEN]
        grant = await self._threads.run(lambda: self._credentials.token(hash_token(offered)))
        if grant and grant.expires and not self._principal(grant).holdings:
            raise Denied(
                401, f"the token {grant.name} expired at {format_instant(grant.expires.timestamp())}"
            )
        return self._principal(grant) if grant else None

    async def sign_in(self, offered: str) -> str:
        """Returns the cookie of a new session. Raises Denied or Refusal."""
        principal = await self.of_token(offered)
        if principal is None:
            raise Denied(401, "That is not a token of this installation.")
        principal.require_somewhere("read", "the dashboard")
        is_own, now = principal.identity == NODE_TOKEN, self._clock()
        cookie = (_OF_NODE if is_own else _OF_TOKEN) + secrets.token_urlsafe(32)
        row = self._session_hash(cookie), "" if is_own else hash_token(offered)
        await self._threads.run(lambda: self._credentials.begin_session(*row, now + SESSION_SECONDS, now))
        return cookie

    async def sign_out(self, request: Request) -> None:
        if await self._by_session(request):
            session_hash = self._session_hash(request.cookies[self.access.cookie_name])
            await self._threads.run(lambda: self._credentials.end_session(session_hash))

    async def _by_bearer(self, request: Request, must_be_known: bool) -> Caller | None:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if principal := await self.of_token(offered.strip()):
            return Caller(principal, "token")
        if must_be_known or offered.strip().startswith(TOKEN_PREFIX):
            raise Denied(401, "the token is wrong, or has been revoked")
        return None

    async def _by_proxy(self, request: Request) -> Caller | None:
        if (name := self.access.name_from_proxy(request)) is None:
            return None
        principal = await self._threads.run(lambda: self._credentials.roles_of(f"sso:{name}", self._clock()))
        return Caller(principal, "proxy")

    async def _by_session(self, request: Request) -> Caller | None:
        cookie = request.cookies.get(self.access.cookie_name, "")
        if not cookie.startswith((_OF_NODE, _OF_TOKEN)):
            return None

        def find() -> Principal | None:
            token_hash = self._credentials.session(self._session_hash(cookie), self._clock())
            if token_hash is None:
                return None
            if cookie.startswith(_OF_NODE):
                return BUILT_IN[NODE_TOKEN]
            grant = self._credentials.token(token_hash)
            return self._principal(grant) if grant else None

        principal = await self._threads.run(find)
        return Caller(principal, "session") if principal and principal.holdings else None

    def _by_address(self, request: Request) -> Caller:
        return Caller(BUILT_IN[LOCAL_READER]) if self.access.is_local(request) else NOBODY

    def _principal(self, grant: Grant) -> Principal:
        return principal_of(grant.identity, [grant], self._clock())

    def _session_hash(self, cookie: str) -> str:
        """Returns what the store knows a session by. For the node's token, it changes with that token."""
        return self.access.signature(cookie) if cookie.startswith(_OF_NODE) else hash_token(cookie)
