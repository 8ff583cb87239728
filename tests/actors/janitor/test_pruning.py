"""Runs, violations, daily totals and remembered replies."""

import pytest
from msgspec.structs import asdict

from dueline.actors import janitor
from dueline.actors.janitor import RetentionPolicy
from tests.actors.janitor.helpers import prune_at, row_count
from tests.rules.sla.helpers import sla, totals, violations
from tests.support.world_clock import DAY, HOUR, at


def miss_a_deadline(world):
    world.put(at=at(100), sla=sla("+10s"))
    world.advance_to(120, stride=10)
    world.complete(world.last_start())


@pytest.mark.parametrize(
    ("settings", "run_seconds", "violation_seconds"),
    [({}, 30 * DAY, 400 * DAY), ({"retention": RetentionPolicy(2 * HOUR, 3 * DAY)}, 2 * HOUR, 3 * DAY)],
    ids=["defaults", "settings"],
)
def test_runs_and_violations_each_go_at_their_own_age(make_world, settings, run_seconds, violation_seconds):
    world = make_world(**settings)
    miss_a_deadline(world)
    kept = []
    for time in (run_seconds, run_seconds + 200, violation_seconds, violation_seconds + 200):
        prune_at(world, time)
        kept.append((len(world.runs()), len(violations(world))))
    assert kept == [(1, 1), (0, 1), (0, 1), (0, 0)]
    # A day's totals go only when the whole day is past the retention.
    assert totals(world, since=at(0)) == {"job": (1, 0, 1)}
    prune_at(world, violation_seconds + DAY)
    assert totals(world, since=at(0)) == {}


def test_a_run_s_age_counts_from_its_close(world):
    world.put(claims=True)
    run_id = world.trigger()
    world.claim(run_id)
    world.node.freeze("invoker")
    prune_at(world, 40 * DAY)
    assert world.run(run_id).state == "running"
    world.complete(run_id)
    world.node.thaw()
    world.settle()
    prune_at(world, 69 * DAY)
    assert len(world.runs()) == 1
    prune_at(world, 71 * DAY)
    assert world.runs() == []


def test_a_run_stays_until_its_deadline_has_been_judged(make_world):
    world = make_world(retention=RetentionPolicy(ledger_seconds=HOUR))
    world.put(at=at(100), sla=sla(end="+5h"))
    world.advance_to(100, stride=50)
    world.complete(world.last_start())
    prune_at(world, 4 * HOUR)
    assert len(world.runs()) == 1
    prune_at(world, 6 * HOUR)
    assert (world.runs(), violations(world), totals(world)) == ([], [], {"job": (1, 1, 0)})


def test_a_backlog_goes_in_small_batches_and_rows_that_stay_do_not_block_it(monkeypatch, make_world, place):
    monkeypatch.setattr(janitor, "_ROWS_A_BATCH", 4)
    world = make_world()
    world.put("open", overlap="allow_all", timeout="1000d")
    still_open = {world.trigger("open") for _ in range(5)}
    world.put(every=1, end=at(10), overlap="allow_all", sla=sla("+1s"))
    world.advance_to(12, stride=12)
    world.report([{"type": "completed", "run_id": run.run_id, "status": "failed"} for run in world.runs()])
    assert (row_count(place, "runs"), row_count(place, "violations")) == (15, 10)

    others = sum(row_count(place, table) for table in ("compliance", "requests", "history"))
    batches, commit = [], world.store.commit
    monkeypatch.setattr(world.store, "commit", lambda writes: batches.extend(writes) or commit(writes))
    prune_at(world, 402 * DAY)
    assert ({run.run_id for run in world.runs(None)}, violations(world)) == (still_open, [])
    changes = [item for write in batches for item in asdict(write.changes).items()]
    assert max(len(rows) for kind, rows in changes if kind.startswith("removed_")) == 4
    assert world.metric("dueline_pruned_rows_total") == 10 + 10 + others


def test_a_reply_is_kept_for_a_day(world, place):
    world.put()
    world.command("pause", request_id="once")
    prune_at(world, DAY - 100)
    assert row_count(place, "requests") == 1
    prune_at(world, DAY + 100)
    assert row_count(place, "requests") == 0


def test_only_a_shard_s_owner_prunes_it(world):
    world.put(protocol="send")
    world.trigger()
    world.store.take_shard(world.shard_of(), "another")
    world.node.freeze("invoker", "monitor")
    prune_at(world, 31 * DAY)
    assert (len(world.runs()), world.metric("dueline_fence_rejections_total")) == (1, 1)
    world.node.thaw()
    world.node.take(world.shard_of())
    prune_at(world, 32 * DAY)
    assert world.runs() == []
