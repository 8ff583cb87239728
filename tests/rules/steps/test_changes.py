"""What commands, outages and the janitor do to a run with steps. Each test runs on both stores."""

import pytest

from dueline.actors import janitor
from dueline.broker import topology
from dueline.node.recovery import recover_store
from tests.actors.janitor.conftest import make_world, place, world  # noqa: F401
from tests.actors.janitor.helpers import prune_at, row_count
from tests.rules.steps.helpers import CHAIN, NIGHTLY, begin, finish, start_of, started, states
from tests.support.world_clock import DAY, ORIGIN

# ruff: noqa: F811


def test_a_put_declares_the_queue_of_each_step(world):
    world.put(queue="main", steps={"a": {}, "b": {"after": "a", "queue": "crm"}})
    assert {topology.work_queue("main"), topology.work_queue("crm")} <= world.broker.queues.keys()


def test_a_long_error_leaves_its_end_in_the_run_and_in_the_notice(world):
    begin(world, CHAIN)
    finish(world, "a", status="failed", error="a frame\n" * 500 + "KeyError: 7")
    [notice] = world.notices("run.failed")
    assert notice.error.startswith('step "a" failed') and len(notice.error) < 300
    assert notice.error.endswith("a frame KeyError: 7") and notice.steps["a"].error.endswith("\nKeyError: 7")


def test_cancelling_a_run_stops_its_steps_and_starts_no_more(world):
    begin(world, NIGHTLY)
    finish(world, "orders")
    world.claim(start_of(world, "customers"))
    world.command("cancel_run", None, run_id=world.run(3600).run_id)
    assert [(each.type, each.run_id) for each in world.controls()] == [
        ("cancel", start_of(world, "customers").run_id)
    ]
    assert world.run(3600).state == "running"
    finish(world, "customers", status="cancelled")
    assert list(states(world).values()) == ["succeeded", *["cancelled"] * 4]
    assert (world.run(3600).state, len(started(world)), world.notices()) == ("cancelled", 2, [])


def test_a_step_that_is_cancelled_early_still_keeps_its_followers_behind_its_predecessors(world):
    begin(world, NIGHTLY)
    world.command("cancel_run", None, run_id=world.run(3600).steps["transform"].run_id)
    finish(world, "orders")
    assert started(world) == ["orders", "customers"]
    finish(world, "customers", "clean-up")
    assert (states(world)["report"], world.run(3600).state) == ("skipped: upstream_failed", "cancelled")


def test_a_run_keeps_its_steps_through_a_pause_an_edit_and_a_takeover(world):
    begin(world, CHAIN)
    world.command("pause")
    world.put(every=3600, steps={"c": {"queue": "other"}})
    for step in CHAIN:
        world.restart(down_for=5)
        finish(world, step)
    assert (started(world), world.run(3600).state) == (["a", "b", "c"], "succeeded")
    assert len(world.take_starts()) == 3


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
def test_a_delete_lets_running_steps_finish_and_skips_the_rest(world, overlap):
    begin(world, CHAIN, overlap=overlap)
    world.claim(start_of(world, "a"))
    world.command("delete_schedule")
    finish(world, "a")
    assert states(world) == {"a": "succeeded", "b": "skipped: deleted", "c": "skipped: deleted"}
    assert world.outcomes() == [(3600, "skipped: deleted")]


def test_a_step_that_a_dead_node_had_not_sent_is_sent_by_the_next(world):
    begin(world, CHAIN)
    world.queue("executor").hold()
    finish(world, "a")
    world.stop()
    world.queue("executor").purge()
    world.heal()
    world.advance(1)
    world.start()
    world.advance(2)
    assert started(world) == ["a", "b"]


def test_a_newer_start_replaces_the_whole_run(world):
    begin(world, CHAIN, overlap="terminate_other")
    world.advance_to(7190, stride=3590)
    world.advance_to(7215)
    assert set(states(world).values()) == {"terminated"}
    assert (world.outcomes(), started(world)) == ([(3600, "terminated"), (7200, "queued")], ["a", "a"])


@pytest.mark.parametrize("is_heard", [False, True])
def test_a_recovery_closes_the_steps_unless_their_workers_send_heartbeats(world, is_heard):
    begin(world, CHAIN)
    if is_heard:
        world.claim(start_of(world, "a"))
    world.stop()
    world.advance(10)
    recover_store(world.store, ORIGIN + 3605, world.clock.now)
    world.start()
    if not is_heard:
        assert list(states(world).values()) == ["lost", "skipped: recovered", "skipped: recovered"]
    finish(world, "a")
    assert (world.run(3600).state, started(world)) == (
        ("running", ["a", "b"]) if is_heard else ("lost", ["a"])
    )


def test_steps_are_pruned_with_their_run_in_bounded_batches(world, place, monkeypatch):
    monkeypatch.setattr(janitor, "_ROWS_A_BATCH", 4)
    world.put(steps=CHAIN)
    for _ in range(5):
        world.trigger()
        finish(world, *CHAIN)
    prune_at(world, 29 * DAY)
    assert row_count(place, "step_runs") == 15
    prune_at(world, 31 * DAY)
    assert row_count(place, "step_runs") == row_count(place, "runs") == 0


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_an_event_reads_and_writes_only_its_neighbours(world, monkeypatch):
    parts = [f"part-{number}" for number in range(999)]
    begin(world, {**{name: {} for name in parts}, "join": {"after": parts}})
    starts, rows = world.take_starts(), []
    world.restart()
    world.advance(1)
    load, commit = world.store.ledger.load, world.store.commit

    def counted_load(run_ids):
        rows.extend(found := load(run_ids))
        return found

    def counted_commit(writes):
        rows.extend(row for write in writes for row in write.changes.step_runs)
        return commit(writes)

    monkeypatch.setattr(world.store.ledger, "load", counted_load)
    monkeypatch.setattr(world.store, "commit", counted_commit)
    world.complete(starts[0])
    world.advance(1)
    assert 2 <= len(rows) <= 5
    world.report([{"type": "completed", "run_id": s.run_id, "status": "succeeded"} for s in starts[1:]])
    assert list(world.last_start().results) == parts
