"""Real servers with TLS listeners, and certificates made here."""

import shutil
import socket
import subprocess

import pytest

from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ
from dueline.sdk import BrokerError, Client, DuelineError, Worker
from dueline.store.database import StoreRefusal
from dueline.store.opening import open_store
from tests.sdk.helpers import serving
from tests.support.node import NodeProcess
from tests.support.postgres import PrivatePostgres
from tests.support.rabbitmq import require_installation
from tests.support.waiting import until
from tests.system.security.helpers import put_run_and_cancel

pytestmark = pytest.mark.xdist_group("tls")

OPENSSL_CONFIG = """
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
subjectAltName = IP:127.0.0.1
authorityKeyIdentifier = keyid
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """server.pem is for 127.0.0.1, and signed by ca.pem. other-ca.pem has signed nothing."""
    folder = tmp_path_factory.mktemp("certificates")
    (folder / "config").write_text(OPENSSL_CONFIG)
    new = "req -config config -newkey rsa:2048 -nodes -subj /CN={0} -keyout {0}.key"
    for command in (
        *(f"{new.format(name)} -x509 -extensions authority -out {name}.pem" for name in ("ca", "other-ca")),
        f"{new.format('server')} -out request",
        "x509 -req -in request -CA ca.pem -CAkey ca.key -set_serial 1 -sha256 -out server.pem "
        "-extfile config -extensions server",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def amqps_url(certificates, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rabbitmq-tls")
    # Bound and not listening, it keeps the port from being given to anybody else while RabbitMQ starts.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        (folder / "advanced.config").write_text(
            f"""[{{rabbit, [
                {{ssl_listeners, [{{"127.0.0.1", {port}}}]}},
                {{ssl_options, [{{certfile, "{certificates}/server.pem"}},
                                {{keyfile, "{certificates}/server.key"}}, {{verify, verify_none}}]}}
            ]}}].
            """
        )
        with PrivateRabbitMQ(require_installation(), folder):
            yield f"amqps://guest:guest@127.0.0.1:{port}/%2F"


@pytest.fixture(scope="module")
def tls_postgres(certificates):
    server = PrivatePostgres("ssl=on", "ssl_cert_file=../server.pem", "ssl_key_file=../server.key")
    for name in ("server.pem", "server.key"):
        shutil.copy(certificates / name, server.directory)
        (server.directory / name).chmod(0o600)
        shutil.chown(server.directory / name, server.directory.stat().st_uid)
    with server:
        yield server


def verifying(server, authority):
    return f"{server.url()}?sslmode=verify-full&sslrootcert={authority}"


def test_a_node_a_client_and_a_worker_run_over_tls(certificates, amqps_url, tls_postgres, tmp_path):
    url = f"{amqps_url}?cafile={certificates}/ca.pem"
    with NodeProcess(url, tmp_path, store=verifying(tls_postgres, certificates / "ca.pem")):
        assert put_run_and_cancel(url, url) == "cancelled"
        assert tls_postgres.execute(
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
            "WHERE application_name LIKE 'dueline %'"
        ) == [(True,)]


def test_a_broker_with_the_wrong_authority_is_refused_by_all(certificates, amqps_url, tmp_path, caplog):
    url = f"{amqps_url}?cafile={certificates}/other-ca.pem"
    node = NodeProcess(url, tmp_path).start(wait=False)
    try:
        assert "CERTIFICATE_VERIFY_FAILED" in until(lambda: node.logged("broker_unavailable"))[0]["error"]
        assert node.logged("node_ready") == []
    finally:
        node.kill()

    worker = Worker(url)
    worker.task("job")(lambda _: None)
    with serving(worker):
        until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)

    def client_error():
        with Client(url, timeout_seconds=0.5) as client, pytest.raises((BrokerError, DuelineError)) as caught:
            client.describe("job")
        return str(caught.value)

    until(lambda: "CERTIFICATE_VERIFY_FAILED" in client_error())


@pytest.mark.parametrize(("authority", "host"), [("other-ca.pem", "127.0.0.1"), ("ca.pem", "localhost")])
def test_a_store_with_the_wrong_authority_or_name_is_refused(certificates, tls_postgres, authority, host):
    url = verifying(tls_postgres, certificates / authority).replace("127.0.0.1", host)
    with pytest.raises(StoreRefusal, match="certificate"):
        open_store(f"{url}&hostaddr=127.0.0.1", patient=True)
