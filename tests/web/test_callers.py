"""Sessions and tokens end with their time, on a virtual clock."""

import asyncio
import contextlib

import pytest
from starlette.requests import Request

from dueline.messages.errors import Refusal
from dueline.queries.credentials import Credentials
from dueline.web.access import Access, Denied
from dueline.web.callers import SESSION_SECONDS, Callers
from dueline.web.trusted_proxy import TrustedProxy
from tests.support.world_clock import at
from tests.web.helpers import TOKEN


@pytest.fixture
def callers_with(world):
    with contextlib.ExitStack() as stack:

        def make(token):
            callers = Callers(
                Access(token, "0.0.0.0"), Credentials(world.store), lambda: world.clock.now, int
            )
            return stack.enter_context(contextlib.closing(callers))

        yield make


def identity(callers, cookie):
    header = f"{callers.access.cookie_name}={cookie}".encode()
    request = Request({"type": "http", "headers": [(b"cookie", header)]})
    return asyncio.run(callers.of_browser(request)).principal.identity


def test_a_session_ends_with_its_time_or_the_node_s_token(world, callers_with):
    callers = callers_with(TOKEN)
    cookie = asyncio.run(callers.sign_in(TOKEN))
    assert identity(callers, cookie) == "DUELINE_TOKEN"
    assert identity(callers_with(TOKEN * 2), cookie) is None
    assert identity(callers, f"t{cookie[1:]}") is None
    world.stop()
    world.advance(SESSION_SECONDS + 1)
    assert identity(callers, cookie) is None


def test_a_token_expires_with_its_sessions_even_on_a_node_that_has_none(world, callers_with):
    token = world.request(
        {"type": "create_token", "name": "guest", "role": "viewer", "expires": at(60)}
    ).result.token
    callers = callers_with(None)
    cookie = asyncio.run(callers.sign_in(token))
    assert (identity(callers, cookie), identity(callers, f"n{cookie[1:]}")) == ("token:guest", None)
    world.advance(60)
    assert identity(callers, cookie) is None
    with pytest.raises(Denied, match="guest expired at"):
        asyncio.run(callers.of_token(token))


@pytest.mark.parametrize(
    ("addresses", "header", "cause"),
    [
        ([], "X-User", "needs --trusted-proxy"),
        (["::1"], None, "needs --identity-header"),
        (["proxy"], "X-User", "expected an address"),
    ],
)
def test_half_a_proxy_is_refused(addresses, header, cause):
    with pytest.raises(Refusal, match=cause):
        TrustedProxy(addresses, header)
