"""Feature levels, as the store keeps them."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from dueline.messages.errors import Refusal
from dueline.messages.features import LEVEL, Feature
from dueline.store.database import StoreRefusal
from dueline.store.shard.writes import ShardWrite
from tests.support.waiting import until

FEATURE = Feature(2, "a = 1", lambda *_: True)
postgres_only = pytest.mark.parametrize("place", ["postgres"], indirect=True)


def renew_as_first_release(place, store, name, seconds=60):
    place.execute(
        f"INSERT INTO nodes (name, expires) VALUES ('{name}', {store.leases.clock() + seconds}) "
        "ON CONFLICT (name) DO UPDATE SET expires = excluded.expires"
    )


def test_each_live_node_has_the_level_of_its_release(place, store):
    store.leases.renew("new", 60)
    store.leases.renew("gone", -1)
    renew_as_first_release(place, store, "old")
    assert store.leases.live_levels() == {"new": LEVEL, "old": 1}


def test_a_name_has_the_level_of_the_node_that_renewed_it_last(place, store):
    store.leases.renew("a", 60)
    renew_as_first_release(place, store, "a", 61)
    assert store.leases.live_levels() == {"a": 1}
    store.leases.renew("a", 60)
    assert store.leases.live_levels() == {"a": LEVEL}


def test_an_older_node_is_live_under_the_name_of_one_that_stood_by(place, store):
    store.leases.stand_by("a", -1)
    renew_as_first_release(place, store, "a")
    leases = store.leases
    assert (leases.live_levels(), leases.live_nodes(), leases.serving_nodes()) == ({"a": 1}, ["a"], ["a"])


def test_a_feature_is_refused_while_an_older_node_is_live_and_nothing_changes(place, store):
    store.leases.renew("new", 60)
    renew_as_first_release(place, store, "old")
    shards = store.leases.shards()
    with pytest.raises(Refusal, match='a = 1: needs feature level 2 on every node, but "old" has level 1;'):
        store.levels.require(FEATURE)
    assert store.levels.required() == (1, None)
    assert place.execute("SELECT max(oldest_reader) FROM migrations") == [(1,)]
    assert store.leases.shards() == shards


def test_a_feature_raises_the_level_once_the_older_node_has_left(place, store):
    renew_as_first_release(place, store, "old")
    store.leases.leave("old")
    store.levels.require(FEATURE)
    assert store.levels.required() == (2, "a = 1")
    assert place.execute("SELECT max(oldest_reader) FROM migrations") == [(2,)]


def test_an_older_node_whose_lease_has_run_out_loses_its_fences(place, store):
    store.leases.renew("new", 60)
    renew_as_first_release(place, store, "frozen", -1)
    live, frozen = store.take_shard(0, "new"), store.take_shard(1, "frozen")
    about_to_be_taken = store.leases.shards()[2]
    store.levels.require(FEATURE)
    assert store.commit([ShardWrite(live, 0), ShardWrite(frozen, 0)]) == [frozen]
    assert store.leases.take(about_to_be_taken, "frozen") is None


def test_this_release_is_refused_once_a_later_one_s_feature_has_been_used(opened):
    store = opened()
    store.levels.require(FEATURE._replace(level=LEVEL + 1))
    store.close()
    with pytest.raises(StoreRefusal, match=f"level {LEVEL + 1}, because a = 1 has been used; this Dueline"):
        opened()


def await_waiting_sessions(place, count):
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    until(lambda: len(place.execute(waiting)) == count, what="sessions to wait for a lock")


@postgres_only
def test_a_first_renewal_that_is_under_way_refuses_the_feature(place, store):
    with ThreadPoolExecutor(1) as pool, psycopg.connect(place.url) as old:
        old.execute("INSERT INTO nodes (name, expires) VALUES ('old', 1e12)")
        use = pool.submit(store.levels.require, FEATURE)
        await_waiting_sessions(place, 1)
        old.commit()
        with pytest.raises(Refusal, match='"old" has level 1'):
            use.result()
    assert store.levels.required() == (1, None)


@postgres_only
def test_a_first_renewal_that_comes_while_the_level_rises_is_refused(place, store):
    with ThreadPoolExecutor(2) as pool, psycopg.connect(place.url) as obstacle:
        # It holds the rise after its look at the nodes, and before its commit.
        obstacle.execute("SELECT * FROM installation FOR UPDATE")
        use = pool.submit(store.levels.require, FEATURE)
        await_waiting_sessions(place, 1)
        renewal = pool.submit(renew_as_first_release, place, store, "old")
        await_waiting_sessions(place, 2)
        obstacle.rollback()
        use.result()
        with pytest.raises(psycopg.IntegrityError, match="level 2, because a = 1 has been used"):
            renewal.result()
    store.leases.renew("new", 60)
    assert store.leases.live_levels() == {"new": LEVEL}
