"""The second catchup check: starts that wait too long, for the slot, the broker or a worker."""

import pytest

from tests.rules.runs.helpers import first_start


def test_a_waiting_start_expires_on_a_timer(world):
    holder = first_start(world, overlap="buffer_one", catchup_window=20)
    world.event("started", holder)
    world.advance_to(139.9)
    assert world.run(120).state == "deferred"
    world.advance_to(140)
    run = world.run(120)
    assert (run.state, run.reason, run.cause) == ("missed", "buffer_expired", "previous_run")
    assert (run.blocked_by, run.close_time) == (holder.run_id, 140)
    assert world.describe().info.missed_catchup_window == 1


def test_expiry_comes_before_overlap_so_it_displaces_nothing(world):
    first_start(world, overlap="buffer_one", catchup_window=60)
    world.advance_to(180)
    assert world.outcomes() == [(60, "queued"), (120, "missed: buffer_expired"), (180, "deferred")]


def test_a_waiter_that_expired_during_an_outage_does_not_start(world):
    holder = first_start(world, overlap="buffer_all", catchup_window=20)
    world.advance_to(125)
    world.stop()
    world.complete(holder)
    world.restart(down_for=30)
    assert world.outcomes() == [(60, "succeeded"), (120, "missed: buffer_expired")]


def test_a_start_deferred_by_max_running_expires_too(world):
    first_start(world, overlap="allow_all", max_running=1, catchup_window=20)
    world.advance_to(140)
    assert (world.run(120).reason, world.run(120).cause) == ("buffer_expired", "previous_run")


def test_a_failed_publish_backs_off_from_one_second_to_sixty(world):
    world.put(every="1h")
    world.work_queue().refuse()
    world.trigger()
    for attempt, time in enumerate([1, 3, 7, 15, 31, 63, 123, 183], start=2):
        world.advance_to(time - 0.1)
        assert world.runs()[0].attempt == attempt - 1
        world.advance_to(time)
        assert (world.runs()[0].state, world.runs()[0].attempt) == ("dispatching", attempt)
    world.heal()
    world.advance_to(243)
    assert [start.attempt for start in world.starts()] == [10]


def test_a_start_that_the_broker_refuses_until_its_deadline_blames_the_broker(world):
    world.work_queue().refuse()
    world.put(every=60, catchup_window=20)
    world.advance_to(80)
    run = world.run(60)
    assert (run.reason, run.cause, run.close_time) == ("buffer_expired", "broker", 80)
    assert "dueline.work.default" in run.error


@pytest.mark.parametrize("fault", ["refusing", "slow", "missing"])
def test_one_bad_queue_delays_no_other(world, fault):
    names = ["a", "b", "c", "d", "e", "f"]
    for name in names:
        world.put(name, every=2, queue=name, protocol="send", overlap="allow_all")
    bad = world.work_queue("a")
    {
        "refusing": bad.refuse,
        "slow": lambda: bad.confirm_after(100),
        "missing": lambda: bad.delete(can_be_declared=False),
    }[fault]()
    world.advance_to(20)
    assert {run.state for run in world.runs("a")} == {"dispatching"}
    for name in names[1:]:
        assert [run.sent_time for run in world.runs(name)] == list(range(2, 22, 2))


def test_a_deleted_work_queue_is_declared_again(world):
    world.put(every=60)
    world.work_queue().delete()
    world.advance_to(61)
    assert [(start.nominal_time, start.attempt) for start in world.take_starts()] == [(60, 2)]


def test_only_the_first_try_of_an_automatic_run_has_expires_at(world):
    start = first_start(world, catchup_window=30, retry={"tries": 2})
    world.complete(start, "failed")
    world.advance(1)
    world.trigger(overlap="allow_all")
    assert [start.expires_at for start in world.starts()] == [90, None, None]


@pytest.mark.parametrize(("time", "outcome"), [(89, "running"), (91, "missed: not_picked_up")])
def test_a_first_claim_is_judged_against_the_deadline_by_its_own_time(world, time, outcome):
    start = first_start(world, catchup_window=30)
    world.advance_to(100)
    assert world.outcomes() == [(60, "queued")]
    assert world.claim(start, time=time) is (outcome == "running")
    assert world.outcomes() == [(60, outcome)]


def test_with_claims_an_unclaimed_start_closes_by_itself_and_frees_the_slot(world):
    start = first_start(world, catchup_window=30, claims=True)
    world.advance_to(120)
    assert world.outcomes() == [(60, "missed: not_picked_up"), (120, "queued")]
    assert (world.run(60).close_time, world.run(60).cause) == (90, "no_worker")
    assert world.claim(start) is False


@pytest.mark.parametrize(
    ("claims", "purged", "copies"), [(True, True, 2), (True, False, 1), (False, True, 1)]
)
def test_with_claims_a_start_is_published_again_if_its_queue_is_empty(world, claims, purged, copies):
    start = first_start(world, claims=claims)
    if purged:
        world.work_queue().purge()
    world.advance_to(110)
    assert [(s.run_id, s.try_number) for s in world.starts()] == [(start.run_id, 1)] * copies
    assert world.metric("schedule_action_success_total") == 1


def test_a_claimed_start_is_not_published_again(world):
    first_start(world, claims=True)
    world.claim(*world.take_starts())
    world.advance_to(110)
    assert len(world.starts()) == 1
