"""Migrations beyond the first, played with one that the tests supply."""

import contextlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from structlog.testing import capture_logs

from dueline.store import migrations
from dueline.store.database import StoreError, StoreRefusal
from dueline.store.migrations import MIGRATIONS, SCHEMA_VERSION, Migration
from dueline.store.opening import open_store
from tests.store.helpers import KEY, put_and_trigger, take_shard_of, write_of

_ADDS_A_ROW = "CREATE TABLE IF NOT EXISTS added (n INTEGER);\nINSERT INTO added VALUES (1)"
postgres_only = pytest.mark.parametrize("place", ["postgres"], indirect=True)


@pytest.fixture
def next_release(tmp_path):
    """Inside it, the code has one more migration."""

    @contextlib.contextmanager
    def release(script, oldest_reader=SCHEMA_VERSION):
        (path := tmp_path / "next.sql").write_text(script)
        added = Migration(SCHEMA_VERSION + 1, str(path), oldest_reader)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(migrations, "MIGRATIONS", (*MIGRATIONS, added))
            patch.setattr(migrations, "SCHEMA_VERSION", added.version)
            yield

    return release


def open_together(url):
    """Six nodes at once. Returns the store ids that they saw."""
    together = threading.Barrier(6)

    def open_it(number):
        together.wait()
        with contextlib.closing(open_store(url, 4, f"node{number}")) as store:
            return store.store_id

    with ThreadPoolExecutor(6) as pool:
        return set(pool.map(open_it, range(6)))


@postgres_only
def test_nodes_that_open_a_new_store_together_create_it_once(place):
    store_ids = open_together(place.url)
    assert place.execute("SELECT store_id FROM installation") == [(each,) for each in store_ids]
    assert place.execute("SELECT count(*) FROM migrations") == [(len(MIGRATIONS),)]
    assert place.execute("SELECT count(*) FROM shards") == [(4,)]


@postgres_only
def test_new_nodes_that_start_together_migrate_once_and_an_old_one_goes_on(place, store, next_release):
    fence = take_shard_of(store)
    with next_release(_ADDS_A_ROW):
        assert open_together(place.url) == {store.store_id}
    assert place.execute("SELECT count(*) FROM added") == [(1,)]
    assert store.commit([write_of(fence, put_and_trigger())]) == []
    assert list(store.schedules.load([KEY])) == [KEY]


def test_a_migration_that_fails_half_way_leaves_the_store_as_it_was(place, opened, next_release):
    opened().close()
    failures = (StoreError, sqlite3.Error, psycopg.Error)
    with next_release(f"{_ADDS_A_ROW};\nSELECT * FROM absent"), pytest.raises(failures, match="absent"):
        opened()
    with next_release(_ADDS_A_ROW):
        opened()
    assert place.execute("SELECT count(*) FROM added") == [(1,)]


def test_a_node_does_not_wait_for_a_store_that_is_too_new(place, opened, next_release):
    with next_release(_ADDS_A_ROW, oldest_reader=SCHEMA_VERSION + 1):
        opened().close()
    with capture_logs() as logs, pytest.raises(StoreRefusal, match=f"knows {SCHEMA_VERSION}, so upgrade"):
        open_store(place.url, patient=True)
    assert logs == []
