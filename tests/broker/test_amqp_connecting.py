import asyncio
import logging
import socket
import ssl
import subprocess
import traceback
from urllib.parse import urlsplit

import pytest

from dueline.broker.amqp import link
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import BrokerError, BrokerRefusal
from dueline.messages.errors import Refusal
from tests.broker.helpers import connected, remaining, send
from tests.broker.relay import relay

SECRET = "hunter2"


def told(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("", "must begin with amqp://"),
        (f"ann:{SECRET}@host", "must begin with amqp://"),
        (f"http://ann:{SECRET}@host", "must begin with amqp://"),
        ("amqp://", "has no host"),
        (f"amqp://ann:{SECRET}", "malformed host or port"),
        (f"amqp://ann:{SECRET}@host:99999", "malformed host or port"),
        (f"amqp://ann:{SECRET}@[::1", "malformed host or port"),
        (f"amqp://ann:12/{SECRET}@host", "percent-encoded"),
        (f"amqp://ann:12?{SECRET}@host", "percent-encoded"),
        (f"amqp://ann:12#{SECRET}@host", "percent-encoded"),
        (f"amqp://ann:{SECRET}@host/" + "v" * 128, "virtual host of more than 127"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, problem):
    with pytest.raises(Refusal, match=problem) as caught:
        AmqpTransport(url)
    assert SECRET not in told(caught)


async def test_wrong_credentials_are_a_refusal_that_hides_the_password(broker_url, caplog):
    caplog.set_level(logging.DEBUG)
    parts = urlsplit(broker_url)
    url = parts._replace(netloc=f"{parts.username}:{SECRET}@{parts.hostname}:{parts.port}").geturl()
    with pytest.raises(BrokerRefusal, match=f"{parts.port} refused: ACCESS_REFUSED") as caught:
        await AmqpTransport(url).connect("test")
    assert SECRET not in told(caught)
    assert [record for record in caplog.records if record.name != "asyncio"] == []


async def test_a_missing_virtual_host_is_a_refusal(broker_url):
    with pytest.raises(BrokerRefusal, match=r"-absent not found"):
        await AmqpTransport(f"{broker_url}-absent").connect("test")


@pytest.mark.parametrize(("is_listening", "cause"), [(False, "Errno"), (True, "did not answer")])
async def test_an_absent_or_mute_broker_is_an_error(monkeypatch, is_listening, cause):
    monkeypatch.setattr(link, "CONNECT_SECONDS", 0.3 if is_listening else 10)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(
            BrokerError, match=f"cannot connect to the broker at {address}: .*{cause}"
        ) as caught:
            await AmqpTransport(f"amqp://ann:{SECRET}@{address}").connect("test")
    assert not isinstance(caught.value, BrokerRefusal)
    assert SECRET not in told(caught)


async def test_a_server_of_another_protocol_is_named_as_such():
    def greet(_, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        with pytest.raises(BrokerError, match="does not speak AMQP"):
            await AmqpTransport(f"amqp://127.0.0.1:{server.sockets[0].getsockname()[1]}").connect("test")


async def test_tls_settings_pass_through(broker_url, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    async with relay(broker_url, tls) as (url, _):
        trusting = AmqpTransport(f"{url}?cafile={certificate}&certfile={certificate}&keyfile={key}")
        async with connected(trusting, "q") as session:
            await send(session, "q", b"x" * 300_000)
            assert await remaining(session, "q") == [b"x" * 300_000]
        with pytest.raises(BrokerError, match="CERTIFICATE_VERIFY_FAILED"):
            await AmqpTransport(url).connect("test")


def test_a_close_that_is_cancelled_leaves_nothing_running(broker_url):
    """What is left of aio-pika's close outlasts a cancellation, so `asyncio.run` would never return."""

    async def main():
        session = await AmqpTransport(broker_url).connect("test")
        closing = asyncio.create_task(session.close())
        await session.ended()
        closing.cancel()
        await asyncio.wait([closing])
        left = {task.get_coro().__qualname__ for task in asyncio.all_tasks()}
        await session.close()
        return closing.cancelled(), "Link._disconnect" in left

    assert asyncio.run(main()) == (True, False)
