"""Whatever goes wrong with a URL, no part of its password is shown."""

import json
import socket
from urllib.parse import quote

import pytest
import typer

from dueline.cli.app import load_app
from dueline.store.database import StoreRefusal
from dueline.store.opening import open_store
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

HALVES = ("tops3cret", "hush4ush")
SECRET = "".join(HALVES)
PASSWORDS = [
    SECRET,
    *(mark.join(HALVES) for mark in ("@", "/", "#", "%", "%ff", "?", ":", " ", "[", "@127.0.0.1/")),
    f"1/{SECRET}",
]


def assert_discreet(text):
    assert text.strip() and not any(half in text for half in HALVES), text


@pytest.fixture
def only_loopback(monkeypatch):
    """A part of a password must not be looked up as a host's name either."""
    resolve = socket.getaddrinfo

    def checked(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"looked up {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)


@pytest.fixture
def closed_address():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unlistening.getsockname()[1]}"


@pytest.mark.usefixtures("only_loopback")
@pytest.mark.parametrize("password", PASSWORDS)
def test_a_wrong_or_malformed_url_is_an_error_without_its_password(
    password, rabbitmq, postgres, closed_address
):
    broker_address = rabbitmq.url.rpartition("@")[2]
    for arguments in (
        ("dead", "list", "--broker", f"amqp://guest:{password}@{broker_address}"),
        ("dead", "list", "--broker", f"amqp://guest:{password}@{closed_address}"),
        ("shards", "--timeout", "0.05", "--broker", f"amqps://guest:{password}@{closed_address}"),
        ("recover", "--from", "now", "--store", postgres.url().replace(PASSWORD, password)),
        ("recover", "--from", "now", "--store", f"postgresql://dueline:{password}@{closed_address}/db"),
        ("recover", "--from", "now", "--store", f"postgress://dueline:{password}@{closed_address}/db"),
    ):
        done = dueline(*arguments)
        assert done.exit_code in (1, 2)
        assert_discreet(done.output)


@pytest.mark.parametrize("before", [(), ("serve", "--broker", "x"), ("shards",), ("dead",)])
def test_a_url_in_the_wrong_place_is_quoted_without_its_password(before):
    done = dueline(*before, f"amqp://guest:{'@'.join(HALVES)}@127.0.0.1:1")
    assert done.exit_code == 2 and "amqp://***127.0.0.1:1" in done.output
    assert_discreet(done.output)


def command_paths(command, path=()):
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_paths(subcommand, (*path, name))


def test_help_shows_no_value_of_the_environment():
    variables = dict.fromkeys(
        ("DUELINE_BROKER", "DUELINE_STORE", "DUELINE_NOTIFY"), f"amqp://guest:{SECRET}@127.0.0.1:1"
    )
    paths = list(command_paths(typer.main.get_command(load_app())))
    assert {("serve",), ("dead", "replay")} <= set(paths)
    for path in paths:
        done = dueline(*path, "--help", env=variables)
        assert done.exit_code == 0
        assert_discreet(done.output)


def test_a_wrong_store_password_is_refused_rather_than_waited_out(postgres):
    with pytest.raises(StoreRefusal, match="authentication failed"):
        open_store(postgres.url().replace(PASSWORD, SECRET), patient=True)


def test_a_store_that_turns_a_running_node_away_is_reported_without_the_password(
    broker_url, postgres, tmp_path, monkeypatch
):
    monkeypatch.setenv("DUELINE_LOG_LEVEL", "debug")
    password, name = "@".join(HALVES), postgres.create_database()
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
    postgres.execute(f"ALTER DATABASE {name} OWNER TO {name}")
    store = f"postgresql://{name}:{quote(password)}@127.0.0.1:{postgres.port}/{name}"
    with NodeProcess(broker_url, tmp_path, store=store) as node, PlainClient(broker_url) as client:
        postgres.execute(f"ALTER ROLE {name} PASSWORD 'changed'")
        postgres.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [name])
        error = client.request({"type": "list_schedules"}).body["error"]
        assert error["code"] == "unavailable"
        reason = until(lambda: "authentication failed" in (text := node.get("/readyz")[1]) and text)
        assert_discreet(json.dumps(error) + reason + node.get("/metrics")[1] + node.log_text())
