"""A commit writes only while its fence holds, and only its own shard's rows."""

import pytest

from dueline.rules.cluster.backlog import ShardMetadata
from tests.store.helpers import KEY, NOW, put_and_trigger, take_shard_of, write_of


def test_taking_a_shard_raises_its_range_id_even_after_reopening(opened):
    store = opened()
    range_ids = [store.take_shard(0, "a").range_id, store.take_shard(0, "a").range_id]
    store.close()
    range_ids.append(opened().take_shard(0, "b").range_id)
    assert range_ids == sorted(set(range_ids))


def test_a_stale_fence_writes_nothing(place, store):
    stale = take_shard_of(store)
    take_shard_of(store)
    write = write_of(stale, put_and_trigger(paused=True, request_id="r", labels={"a": "b"}))
    write.put_metadata(ShardMetadata(NOW, {}))
    assert store.commit([write]) == [stale]
    for table in ("schedules", "eras", "labels", "runs", "requests", "outbox", "shard_metadata"):
        assert place.execute(f"SELECT count(*) FROM {table}") == [(0,)]


def test_an_empty_write_still_checks_the_fence(store):
    fence = store.take_shard(1, "a")
    assert store.commit([write_of(fence)]) == []
    store.take_shard(1, "b")
    assert store.commit([write_of(fence)]) == [fence]


def test_a_stale_shard_does_not_hold_back_the_others_of_its_commit(store):
    other = "default/other"
    stale, current = take_shard_of(store), take_shard_of(store, other)
    assert stale.shard != current.shard
    take_shard_of(store)
    writes = [write_of(stale, put_and_trigger()), write_of(current, put_and_trigger(other))]
    assert store.commit(writes) == [stale]
    assert list(store.schedules.load([KEY, other])) == [other]


def test_a_commit_that_fails_half_way_leaves_nothing(store):
    fence, transition = take_shard_of(store), put_and_trigger()
    write = write_of(fence, transition)
    write.changes.revisions *= 2
    with pytest.raises(Exception, match=r"(?i)unique"):
        store.commit([write])
    assert (store.schedules.load([KEY]), store.ledger.load(transition.runs)) == ({}, {})
    assert store.commit([write_of(fence, transition)]) == []


def test_an_append_writes_no_shard_metadata(place, store):
    store.commit([write_of(take_shard_of(store), put_and_trigger())])
    assert place.execute("SELECT count(*) FROM runs") == [(1,)]
    assert place.execute("SELECT count(*) FROM shard_metadata") == [(0,)]
