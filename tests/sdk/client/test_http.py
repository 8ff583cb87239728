"""The HTTP client against servers on loopback that are not nodes. tests/web has it against a real one."""

import asyncio
import contextlib
import logging
import subprocess
import sys

import pytest

from dueline.broker.transport import BrokerError, BrokerRefusal
from dueline.sdk.client.endpoint import Request
from dueline.sdk.client.http import HttpEndpoint

TOKEN = "a-token-of-sixteen-or-more"


@contextlib.asynccontextmanager
async def server(response):
    """Yields its URL and a queue, which gets each request's head, and None when its client leaves."""
    seen = asyncio.Queue()

    async def answer(reader, writer):
        seen.put_nowait(await reader.readuntil(b"\r\n\r\n"))
        writer.write(response)
        with contextlib.suppress(ConnectionError):
            await reader.read()
        writer.close()
        seen.put_nowait(None)

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listening:
        yield f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}", seen


def send(url):
    return HttpEndpoint(url, TOKEN).send(Request("commands", b"\x80", "id"), 60)


def test_the_token_goes_through_no_proxy_or_redirect_and_into_no_log(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)

    async def scenario():
        async with server(b"HTTP/1.1 204 No Content\r\n\r\n") as (other, seen_by_other):
            for variable in ("http_proxy", "all_proxy"):
                monkeypatch.setenv(variable, other)
            monkeypatch.setenv("no_proxy", "")
            redirect = f"HTTP/1.1 307 Moved\r\nlocation: {other}\r\ncontent-length: 0\r\n\r\n"
            async with server(redirect.encode()) as (url, seen):
                with pytest.raises(BrokerRefusal, match="status 307"):
                    await send(f"{url}/prefix")
                head = await seen.get()
            assert head.startswith(b"POST /prefix/api/commands ") and TOKEN.encode() in head
            assert seen_by_other.empty()

    asyncio.run(scenario())
    assert (TOKEN in caplog.text, "/prefix" in caplog.text) == (False, False)


def test_a_response_past_the_limit_is_refused_before_it_ends(monkeypatch):
    monkeypatch.setattr("dueline.sdk.client.http._MAX_RESPONSE_BYTES", 1_000)

    async def scenario():
        async with server(b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 1_001) as (url, _):
            with pytest.raises(BrokerError, match="larger than any reply"):
                await send(url)

    asyncio.run(scenario())


def test_cancelling_a_request_closes_its_connection():
    async def scenario():
        async with server(b"") as (url, seen):
            sending = asyncio.create_task(send(url))
            await seen.get()
            sending.cancel()
            await asyncio.wait([sending])
            assert (sending.cancelled(), await seen.get()) == (True, None)

    asyncio.run(scenario())


def test_importing_the_sdk_does_not_load_httpx():
    subprocess.run(
        [sys.executable, "-c", "import sys, dueline.sdk; sys.exit('httpx' in sys.modules)"], check=True
    )
