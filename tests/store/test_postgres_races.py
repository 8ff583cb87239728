"""What only real connections can show. Each thread has one of its own."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest

from dueline.store.database import StoreError
from dueline.store.opening import open_database, open_store
from dueline.store.store import Store
from tests.store.helpers import KEY, put_and_trigger, write_of

_PATIENCE_SECONDS = 30
_LOCK_WAITERS = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


def query(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement).fetchall()


@contextlib.contextmanager
def frozen_after_its_fence_check(url, pool, *, connected_as, lease_seconds=3_600):
    """Node "old" stands still inside a commit until the block ends. Gives the future of that commit."""
    database = open_database(url, connected_as, lease_seconds)
    store = Store(database, 1)
    write = write_of(store.take_shard(0, "old"), put_and_trigger())
    has_checked, may_go_on, write_rows = threading.Event(), threading.Event(), database.write_rows

    def wait_and_write(name, rows, **parts):
        has_checked.set()
        may_go_on.wait()
        write_rows(name, rows, **parts)

    database.write_rows = wait_and_write
    commit = pool.submit(store.commit, [write])
    try:
        assert has_checked.wait(_PATIENCE_SECONDS)
        yield commit
    finally:
        may_go_on.set()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as executor:
        yield executor


@pytest.fixture
def successor(postgres_url):
    with contextlib.closing(open_store(postgres_url, 1, "new")) as store:
        yield store


def test_a_takeover_waits_for_a_fenced_transaction_that_it_cannot_end(postgres_url, pool, successor):
    def take_and_read():
        successor.take_shard(0, "new")
        return list(successor.schedules.load([KEY]))

    with frozen_after_its_fence_check(postgres_url, pool, connected_as="another name") as commit:
        takeover = pool.submit(take_and_read)
        while not query(postgres_url, _LOCK_WAITERS):
            assert not wait([takeover], 0.02).done
        assert not takeover.done()
    assert commit.result() == []
    assert takeover.result() == [KEY]


@pytest.mark.parametrize(
    "frozen",
    [{"connected_as": "old"}, {"connected_as": "another name", "lease_seconds": 2}],
    ids=["by the successor", "by the server's time-out"],
)
def test_a_frozen_owners_transaction_is_ended_and_never_lands(postgres_url, pool, successor, frozen):
    with frozen_after_its_fence_check(postgres_url, pool, **frozen) as commit:
        pool.submit(successor.take_shard, 0, "new").result(_PATIENCE_SECONDS)
    with pytest.raises(StoreError):
        commit.result()
    assert query(postgres_url, "SELECT (SELECT count(*) FROM schedules), count(*) FROM runs") == [(0, 0)]


def test_of_nodes_that_take_one_shard_together_one_wins(pool, successor):
    together, (row,) = threading.Barrier(6), successor.leases.shards()

    def take(number):
        together.wait()
        return successor.leases.take(row, f"node{number}")

    assert [fence for fence in pool.map(take, range(6)) if fence] == [(0, row.range_id + 1)]
