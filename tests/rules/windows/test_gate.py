"""What a window does to starts."""

import pytest

from tests.rules.windows.helpers import delete_window, finish_all, put_window, started, waits
from tests.support.world_clock import at


@pytest.mark.parametrize("overlap", ["skip", "buffer_one", "cancel_other", "allow_all"])
@pytest.mark.parametrize("backend", ["v1", "v2"])
def test_deferred_times_run_in_order_when_it_ends(world, overlap, backend):
    world.put(every=10, overlap=overlap, backend=backend)
    put_window(world, start=5, duration=30)
    world.advance_to(34)
    assert [(run.state, run.attempt, waits(run)) for run in world.runs()] == [
        ("deferred", -1, [("window", "upgrade")])
    ] * 3
    assert started(world) == []
    world.advance_to(35)
    finish_all(world)
    assert world.outcomes() == [(10, "succeeded"), (20, "succeeded"), (30, "succeeded")]
    assert started(world) == [10, 20, 30]
    assert world.starts()[0].desired_time == 35
    assert world.timer("schedule_action_delay") == (3, 0)


def test_no_start_of_a_long_buffer_still_waits_for_it_once_it_has_ended(world):
    world.put(every=10, overlap="buffer_all", heartbeat_timeout="1h")
    put_window(world, start=5, duration=500)
    world.advance_to(504)
    assert [waits(run) for run in world.runs()] == [[("window", "upgrade")]] * 50
    world.advance_to(506)
    assert [waits(run) for run in world.runs()] == [[]] + [[("slot", "job")]] * 49
    finish_all(world)
    assert started(world) == list(range(10, 510, 10))


def test_overlap_applies_again_once_the_deferred_times_have_run(world):
    world.put(every=10)
    put_window(world, start=5, duration=10)
    world.advance_to(15)
    finish_all(world)
    world.advance_to(31)
    assert world.outcomes() == [(10, "succeeded"), (20, "queued"), (30, "skipped: overlap")]


def test_it_covers_only_its_namespace_and_the_schedules_with_all_its_labels(world):
    world.put("both", every=10, labels={"db": "main", "team": "a", "more": "x"})
    world.put("one", every=10, labels={"db": "main"})
    world.put("elsewhere", "other", every=10, labels={"db": "main", "team": "a"})
    put_window(world, duration=60, labels={"db": "main", "team": "a"})
    world.advance_to(10)
    assert sorted(start.schedule for start in world.starts()) == ["elsewhere", "one"]


def test_a_skip_window_includes_its_start_and_not_its_end(world):
    world.put(every=10, protocol="send")
    put_window(world, start=20, duration=20, during="skip")
    world.advance_to(40)
    assert world.outcomes() == [(10, "sent"), (20, "skipped: window"), (30, "skipped: window"), (40, "sent")]
    assert (world.run(20).cause, world.notices()) == ("window", [])


@pytest.mark.parametrize(("during", "outcome"), [("defer", "queued"), ("skip", "skipped: window")])
def test_running_work_goes_on_and_a_start_that_waited_behind_it_meets_the_window(world, during, outcome):
    world.put(at=[at(1), at(2)], overlap="buffer_all")
    put_window(world, start=5, duration=10, during=during)
    world.advance_to(6)
    finish_all(world)
    assert started(world) == [1]
    world.advance_to(15)
    assert world.outcomes() == [(1, "succeeded"), (2, outcome)]


@pytest.mark.parametrize(("duration", "newest"), [(30, 30), (35, 40)])
def test_only_the_newest_runs_under_catchup_latest(world, duration, newest):
    world.put(every=10, catchup="latest")
    put_window(world, start=5, duration=duration)
    world.advance_to(5 + duration)
    assert started(world) == [newest]
    assert {(run.reason, run.cause) for run in world.runs()[:-1]} == {("coalesced", "window")}


@pytest.mark.parametrize("during", ["defer", "skip"])
def test_a_trigger_and_its_retry_pass_and_a_backfill_waits(world, during):
    world.put(every=3600, retry={"tries": 2})
    put_window(world, duration=60, during=during)
    world.backfill(-3600, -3600)
    run_id = world.trigger()
    world.complete(world.take_starts()[0], "failed")
    world.advance_to(59)
    finish_all(world)
    assert [(start.run_id, start.try_number) for start in world.starts()] == [(run_id, 1), (run_id, 2)]
    world.advance_to(60)
    assert world.last_start().nominal_time == -3600


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
@pytest.mark.parametrize("ending", ["time", "delete", "relabel"])
def test_a_retry_waits_until_the_window_no_longer_applies(world, overlap, ending):
    definition = {"at": at(1), "overlap": overlap, "retry": {"tries": 2}}
    world.put(**definition, labels={"db": "main"})
    world.advance_to(1)
    put_window(world, duration=199, labels={"db": "main"})
    world.complete(world.last_start(), "failed")
    world.advance_to(100)
    assert (world.run(1).state, waits(world.run(1))) == ("retrying", [("window", "upgrade")])
    if ending == "time":
        world.advance_to(199.9)
        assert len(world.starts()) == 1
        world.advance_to(200)
    elif ending == "delete":
        delete_window(world)
    else:
        world.put(**definition)
        world.advance(60 if overlap == "allow_all" else 0)
    assert (world.last_start().try_number, waits(world.run(1))) == (2, [])


def test_a_skipped_retry_leaves_its_run_failed_and_announced(world):
    world.put(at=at(1), retry={"tries": 2})
    world.advance_to(1)
    put_window(world, duration=60, during="skip")
    world.complete(world.last_start(), "failed", error="boom")
    world.advance_to(70)
    assert (world.run(1).state, world.run(1).error, len(world.starts())) == ("failed", "boom", 1)
    assert len(world.notices("run.failed")) == 1


def test_overlapping_windows_hold_until_the_last_ends_and_skip_only_their_own_times(world):
    world.put(every=10, protocol="send")
    put_window(world, "a", start=5, duration=20)
    put_window(world, "b", start=15, duration=30)
    put_window(world, "c", start=28, duration=4, during="skip")
    world.advance_to(20)
    assert waits(world.run(10)) == [("window", "a"), ("window", "b")]
    world.advance_to(44)
    assert started(world) == []
    world.advance_to(45)
    assert world.outcomes() == [(10, "sent"), (20, "sent"), (30, "skipped: window"), (40, "sent")]


def test_an_edit_takes_effect_at_once(world):
    world.put(every=10, protocol="send")
    put_window(world, start=0, duration=15)
    world.advance_to(12)
    put_window(world, start=0, duration=100)
    world.advance_to(22)
    assert started(world) == []
    put_window(world, start=0, duration=20)
    assert (started(world), world.starts()[0].desired_time) == ([10, 20], 22)
    put_window(world, start=0, duration=100)
    world.advance_to(31)
    put_window(world, start=0, duration=100, during="skip")
    assert world.outcomes()[-1] == (30, "skipped: window")


def test_relabelling_moves_a_schedule_in_and_out(world):
    put_window(world, duration=100, labels={"db": "main"})
    world.put(every=10, protocol="send")
    world.advance_to(11)
    world.put(every=10, protocol="send", labels={"db": "main"})
    world.advance_to(25)
    assert started(world) == [10]
    world.put(every=10, protocol="send")
    assert (started(world), world.last_start().desired_time) == ([10, 20], 25)


def test_the_end_of_a_window_and_of_a_pause_never_undo_each_other(world):
    world.put(every=10, protocol="send")
    put_window(world, duration=25)
    world.command("pause")
    world.advance_to(31)
    assert (world.describe().paused, started(world)) == (True, [])
    put_window(world, duration=25)
    world.command("resume")
    world.advance_to(55)
    assert started(world) == []
    world.advance_to(56)
    assert started(world) == [40, 50]


def test_a_start_that_outwaits_its_catchup_window_is_missed_for_the_window(world):
    world.put(at=at(1), catchup_window=10)
    put_window(world, duration=60)
    world.advance_to(12)
    assert (world.run(1).reason, world.run(1).cause) == ("buffer_expired", "window")
    assert "maintenance window" in world.notices("run.missed")[0].message


def test_a_long_window_over_a_one_second_schedule_loses_nothing_and_lets_a_trigger_pass(world):
    world.put(every=1, protocol="send", overlap="allow_all")
    put_window(world, start=0, duration=1500)
    world.advance_to(1400, stride=100)
    run_id = world.trigger()
    assert [start.run_id for start in world.starts()] == [run_id]
    world.advance_to(1500, stride=100)
    world.advance_to(1520, stride=5)
    assert started(world)[1:] == list(range(1, 1521))
    assert world.notices() == []


@pytest.mark.parametrize("catchup", ["all", "each", "latest"])
def test_times_that_fell_in_a_skip_window_during_an_outage_are_skipped_for_it(world, catchup):
    world.put(every=1, catchup=catchup, protocol="send")
    put_window(world, start=20, duration=5000, during="skip")
    world.restart(down_for=5030)
    rows = [(run.nominal_time, run.count) for run in world.runs() if run.reason == "window"]
    assert rows == [(20, 5000)]
    assert sum(run.count for run in world.runs()) == 5030
    assert not [run for run in world.runs() if run.state == "missed"]
    assert not [time for time in started(world) if 20 <= time < 5020]
    if catchup != "all":
        assert started(world) == ([5030] if catchup == "latest" else [*range(1, 20), *range(5020, 5031)])


def test_a_window_does_not_reach_back_before_its_put_or_past_its_delete(world):
    world.put(every=10, protocol="send", catchup="each")
    world.command("pause")
    world.advance_to(15)
    put_window(world, start=0, duration=100, during="skip")
    world.advance_to(25)
    delete_window(world)
    world.advance_to(35)
    world.command("resume", catch_up=True)
    assert world.outcomes() == [(10, "sent"), (20, "skipped: window"), (30, "sent")]
