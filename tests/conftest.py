import asyncio
import contextlib
import gc
import inspect
import logging
import uuid
from urllib.parse import urlsplit

import pytest

from tests.support.postgres import PrivatePostgres
from tests.support.rabbitmq import shared_rabbitmq, virtual_host_of
from tests.support.world import World

_HELD = pytest.StashKey[contextlib.ExitStack]()


def pytest_addoption(parser):
    parser.addoption(
        "--postgres-worlds", action="store_true", help="Run the virtual-clock tests on PostgreSQL."
    )


def pytest_configure(config):
    config.stash[_HELD] = contextlib.ExitStack()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an `async def` test, and fails it if anything was left for the event loop to complain about."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    complaints = []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
        async with asyncio.timeout(60):
            await test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})

    asyncio.run(run())
    gc.collect(1)
    assert complaints == []
    return True


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    # The worker that started RabbitMQ waits here for the others. In a fixture's teardown, that wait would
    # count against the time-out of its last test.
    session.config.stash[_HELD].close()


@pytest.fixture(scope="session", autouse=True)
def _state_home(tmp_path_factory):
    """Keeps the files of `dueline notify` out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _unfiltered_logs():
    """`dueline notify` puts a filter on the root's handlers, and pytest keeps its own from test to test."""
    yield
    for handler in logging.getLogger().handlers:
        handler.filters.clear()


@pytest.fixture(scope="session")
def rabbitmq(request, tmp_path_factory):
    """One private node for the whole run, with the management plugin.

    To use a private node that is already running, set DUELINE_TEST_BROKER_URL and
    DUELINE_TEST_MANAGEMENT_URL.
    """
    base = tmp_path_factory.getbasetemp()
    run_directory = base.parent if hasattr(request.config, "workerinput") else base
    return request.config.stash[_HELD].enter_context(shared_rabbitmq(run_directory / "rabbitmq"))


@pytest.fixture
def broker_url(rabbitmq):
    """The URL of a fresh virtual host."""
    with rabbitmq.virtual_host() as url:
        yield url


@pytest.fixture
def url_with_only(rabbitmq, broker_url):
    """Makes a user with these permissions on the test's virtual host, and gives its URL."""
    users = []

    def make(**permissions):
        users.append(user := uuid.uuid4().hex)
        rabbitmq.api("PUT", "users", user, body={"password": user, "tags": ""})
        rabbitmq.permit(user, virtual_host_of(broker_url), **permissions)
        parts = urlsplit(broker_url)
        return parts._replace(netloc=f"{user}:{user}@{parts.hostname}:{parts.port}").geturl()

    yield make
    for user in users:
        rabbitmq.api("DELETE", "users", user)


@pytest.fixture(scope="session")
def postgres():
    """One private server for this process. Tests share it, so one that stops it starts its own."""
    with PrivatePostgres("max_connections=200") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of a fresh database."""
    name = postgres.create_database()
    yield postgres.url(name)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def world(request, tmp_path):
    """Dueline on a virtual clock."""
    on_postgres = request.config.getoption("--postgres-worlds")
    with World(tmp_path, store_url=request.getfixturevalue("postgres_url") if on_postgres else None) as made:
        yield made
