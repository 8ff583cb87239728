"""An append checks only the fence. The backlog figure is written apart, and is never long out of date."""

import pytest

from dueline.rules.cluster.backlog import ShardMetadata
from dueline.store.shard import writes
from tests.support.world import World


@pytest.fixture
def world(place, tmp_path, request):
    sync_seconds = getattr(request, "param", 5)
    with World(tmp_path, shard_count=1, store_url=place.url, metadata_sync_seconds=sync_seconds) as made:
        made.put(overlap="allow_all")
        yield made


@pytest.fixture
def serialised(monkeypatch):
    """Each kind of record that is packed for the store."""
    kinds, pack = [], writes.pack
    monkeypatch.setattr(writes, "pack", lambda record: kinds.append(type(record)) or pack(record))
    return kinds


def backlog(world):
    return sum(world.store.leases.metadata()[0].open_runs.values())


def test_an_append_neither_serialises_nor_writes_the_blob(world, place, serialised):
    place.execute("DELETE FROM shard_metadata")
    for _ in range(10):
        world.trigger()
        world.advance(0.4)
    assert serialised
    assert ShardMetadata not in serialised
    assert place.execute("SELECT count(*) FROM shard_metadata") == [(0,)]
    world.advance_to(5)
    assert (serialised.count(ShardMetadata), backlog(world)) == (1, 10)


def test_a_blob_that_has_not_changed_is_not_written_again(world, serialised):
    world.trigger()
    world.advance(30)
    assert serialised.count(ShardMetadata) == 1


def test_an_append_under_a_stale_range_id_is_refused_and_left_to_the_next_owner(world, place):
    world.store.take_shard(0, "another")
    assert world.request({"type": "trigger", "schedule": "job"}) is None
    assert (world.node.fences, world.metric("dueline_fence_rejections_total")) == ({}, 1)
    assert (place.execute("SELECT count(*) FROM runs"), world.starts()) == ([(0,)], [])
    world.node.take(0)
    world.settle()
    assert len(world.starts()) == 1


def test_a_stale_owner_cannot_write_the_blob_at_its_hand_over(world):
    world.trigger()
    world.store.take_shard(0, "another")
    world.node.lose(0, handing_over=True)
    world.settle()
    assert backlog(world) == 0


@pytest.mark.parametrize(("world", "bound"), [(5, 5), (2, 2), (0, 0)], indirect=["world"])
def test_the_figure_is_one_that_was_true_within_the_sync_period(world, bound):
    open_runs, history = [], [(0, 0)]
    for second in range(1, 19):
        world.advance_to(second - 0.5)
        if second <= 9:
            open_runs.append(world.trigger())
        else:
            world.complete(open_runs.pop())
        history.append((second, len(open_runs)))
        assert backlog(world) in {count for time, count in history if time >= second - bound}
    world.advance(bound)
    assert backlog(world) == 0


def test_a_hand_over_writes_the_figure_at_once(world):
    world.trigger()
    assert backlog(world) == 0
    world.node.lose(0, handing_over=True)
    world.settle()
    assert backlog(world) == 1


def test_a_takeover_counts_again(world):
    world.trigger()
    world.claim(world.trigger())
    world.stop()
    assert backlog(world) == 0
    world.add_node().start()
    world.settle()
    assert world.store.leases.metadata()[0].open_runs == {"queued": 1, "running": 1}
