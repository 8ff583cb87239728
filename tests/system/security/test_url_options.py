"""Each option of a broker's URL does what it says, over real TLS, or is refused or named."""

import asyncio
import base64
import ssl
import subprocess

import pytest

from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import BrokerError
from dueline.messages.errors import Refusal
from tests.broker.relay import relay
from tests.system.security.test_tls import certificates  # noqa: F401

UNVERIFIED = "CERTIFICATE_VERIFY_FAILED"


@pytest.fixture
def problem(request, rabbitmq):
    """Connects with a query through a TLS relay, and gives the error, if any."""
    folder = request.getfixturevalue("certificates")

    async def connect(query, wants_certificate):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "server.pem", folder / "server.key")
        if wants_certificate:
            tls.load_verify_locations(folder / "ca.pem")
            tls.verify_mode = ssl.CERT_REQUIRED
        der = base64.b64encode(ssl.PEM_cert_to_DER_cert((folder / "ca.pem").read_text())).decode()
        async with relay(rabbitmq.url, tls) as (url, _):
            try:
                session = await AmqpTransport(f"{url}?{query.format(at=folder, der=der)}").connect("test")
            except BrokerError as error:
                return str(error)
            await session.close()
            return None

    return lambda query, wants_certificate=False: asyncio.run(connect(query, wants_certificate))


@pytest.mark.parametrize(
    "query",
    [
        "cacertfile={at}/ca.pem&verify=verify_peer&auth_mechanism=plain&auth_mechanism=external",
        "cafile={at}/ca.pem&no_verify_ssl=false&heartbeat=600",
        "cadata={der}",
        "no_verify_ssl=1",
        "no_verify_ssl=True",
        "verify=verify_none",
    ],
)
def test_these_connect(problem, query):
    assert problem(query) is None


@pytest.mark.parametrize(
    ("query", "text"),
    [
        *((f"no_verify_ssl={value}", UNVERIFIED) for value in ("false", "False", "no", "off", "0")),
        ("cacertfile={at}/other-ca.pem", UNVERIFIED),
        ("cacertfile={at}/ca.pem&server_name_indication=mq.invalid", "mismatch"),
        ("cacertfile={at}/absent.pem", "cafile cannot be used"),
        ("cacertfile={at}/ca.pem&auth_mechanism=external", "cannot connect"),
    ],
)
def test_these_do_not(problem, query, text):
    assert text in problem(query)


def test_a_client_certificate_with_a_locked_key(problem, request):
    lock = "openssl pkey -in server.key -aes128 -passout pass:sesame -out locked.key"
    subprocess.run(lock.split(), cwd=request.getfixturevalue("certificates"), check=True)
    query = "cacertfile={at}/ca.pem&certfile={at}/server.pem&keyfile={at}/locked.key"
    assert problem(f"{query}&password=sesame", wants_certificate=True) is None
    assert problem("cacertfile={at}/ca.pem", wants_certificate=True)
    for wrong in ("", "&password=barley"):
        error = problem(query + wrong, wants_certificate=True)
        assert "keyfile or password" in error and "barley" not in error


@pytest.mark.parametrize(
    "query",
    [
        "no_verify_ssl=",
        "no_verify_ssl=maybe",
        "verify=false",
        "verify=verify_peer&no_verify_ssl=1",
        "cafile=a&cacertfile=b",
        "auth=kerberos",
        "cadata=a",
    ],
)
def test_an_option_that_is_unclear_is_refused(query):
    with pytest.raises(Refusal, match="the URL's option"):
        AmqpTransport(f"amqps://127.0.0.1?{query}")


@pytest.mark.parametrize("url", ["amqps://127.0.0.1?ca_certs=secret", "amqp://127.0.0.1?cacertfile=secret"])
def test_an_option_that_does_nothing_is_named(url, caplog):
    AmqpTransport(url)
    assert url.partition("?")[2].partition("=")[0] in caplog.text and "secret" not in caplog.text
