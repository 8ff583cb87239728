"""Connections that fall silent or land on a standby, and databases in other encodings."""

import contextlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from dueline.store.database import StoreError, StoreRefusal
from dueline.store.drivers import postgres_sessions
from dueline.store.opening import open_database, open_store
from dueline.store.store import Store
from tests.support.postgres import PrivatePostgres
from tests.support.postgres_proxy import PostgresProxy
from tests.support.waiting import until
from tests.support.world import World


@pytest.fixture
def proxy(postgres_url):
    with PostgresProxy(postgres_url) as made:
        yield made


@pytest.fixture
def database(proxy):
    """With this lease, the server would keep an abandoned transaction for eight minutes."""
    with contextlib.closing(open_database(proxy.url, "node", lease_seconds=600)) as opened:
        yield opened


@pytest.fixture
def store(database, monkeypatch):
    made = Store(database, 1)
    monkeypatch.setattr(postgres_sessions, "_SILENCE_SECONDS", 1.0)
    return made


def test_a_silent_transaction_is_given_up_and_its_locks_are_freed(proxy, database, store):
    with pytest.raises(StoreError, match="has not answered"), database.writing():
        database.rows("lock_shard", (0, 0))
        proxy.silence()
    assert store.take_shard(0, "node").range_id == 1


def test_after_one_silence_no_other_thread_waits_for_its_own(proxy, store, postgres_url):
    with ThreadPoolExecutor(1) as other_thread:
        shards = other_thread.submit(store.leases.shards).result()
        with psycopg.connect(postgres_url, autocommit=True) as onlooker:
            query = (
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'dueline node' AND datname = %s"
            )

            def backends():
                return set(onlooker.execute(query, (onlooker.info.dbname,)))

            before = backends()
            proxy.silence()
            with pytest.raises(StoreError, match="has not answered"):
                store.leases.shards()
            assert other_thread.submit(store.leases.shards).result() == shards
            assert len(before) == 2
            until(lambda: not before & backends(), what="the abandoned backends to end")


def test_a_silence_that_nothing_can_explain_ends_too(monkeypatch, proxy, postgres_url):
    with contextlib.closing(open_store(f"{proxy.url}?connect_timeout=2", 1)) as store:
        monkeypatch.setattr(postgres_sessions, "_SILENCE_SECONDS", 0.2)
        monkeypatch.setattr(postgres_sessions, "_UNEXPLAINED_SECONDS", 0.1)
        proxy.silences_new_connections = True
        proxy.silence()
        with pytest.raises(StoreError, match="has not answered"):
            store.leases.shards()
        monkeypatch.undo()
        proxy.silences_new_connections = False
        assert len(store.leases.shards()) == 1


def test_a_statement_that_is_only_slow_is_waited_for(database, store):
    database.run_script("SELECT pg_sleep(2.5); UPDATE shards SET range_id = 7")
    assert store.leases.shards()[0].range_id == 7


@contextlib.contextmanager
def standby_of(primary):
    standby = PrivatePostgres(*primary.settings)
    backup = [
        standby.programs / "pg_basebackup",
        "-d",
        primary.url(),
        "-D",
        standby.data,
        "-R",
        "-N",
        "-c",
        "fast",
    ]
    try:
        subprocess.run(backup, check=True, **standby.as_owner)
        with standby:
            yield standby
    finally:
        shutil.rmtree(standby.directory, ignore_errors=True)


def test_a_node_that_lands_on_a_standby_does_not_stay_there(postgres, proxy):
    with (
        contextlib.closing(open_store(proxy.url, 1)) as strict,
        # As through a pooler, which hides from the driver what it is connected to.
        contextlib.closing(open_store(f"{proxy.url}?target_session_attrs=any")) as unaware,
        standby_of(postgres) as standby,
    ):
        proxy.port = standby.port
        proxy.cut()
        for store in (strict, unaware):
            with pytest.raises(StoreError, match="read-only") as raised:
                store.leases.end_all()
            assert not isinstance(raised.value, StoreRefusal)
        proxy.port = postgres.port
        assert [store.take_shard(0, "node").range_id for store in (strict, unaware)] == [1, 2]


@contextlib.contextmanager
def url_in_encoding(postgres, encoding):
    name = f"in_{encoding.lower()}"
    postgres.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    yield postgres.url(name)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_database_in_sql_ascii_holds_any_text(postgres, tmp_path):
    labels = {"team": "Größe 日本 🙂"}
    with url_in_encoding(postgres, "SQL_ASCII") as url, World(tmp_path, store_url=url) as world:
        world.put(every=10, protocol="send", labels=labels)
        world.advance_to(10)
        assert world.outcomes() == [(10, "sent")]
        assert len(world.listing("list_schedules", labels=labels)) == 1


def test_an_encoding_that_lacks_characters_is_refused_unless_a_store_is_in_it_already(postgres, monkeypatch):
    with url_in_encoding(postgres, "LATIN1") as url:
        with pytest.raises(StoreRefusal, match=r"encoding is LATIN1.*UTF8"):
            open_store(url, patient=True)
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr(postgres_sessions, "_ENCODINGS", ["LATIN1"])
            open_store(url, 3).close()
        with contextlib.closing(open_store(url)) as store:
            assert store.shard_count == 3
