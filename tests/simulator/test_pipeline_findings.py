"""Faults of steps, upstreams, pools and windows that once broke a promise, each cut down to its bones."""

import pytest

from dueline.actors.runtime import envelopes
from dueline.broker import topology
from dueline.messages.internal import UpstreamChanged, WatchUpstream
from dueline.node.recovery import recover_store
from tests.rules.pools.helpers import put_pool, trigger_many
from tests.rules.sla.helpers import sla, standing_violations, violations
from tests.rules.steps.helpers import begin, finish, start_of, states
from tests.rules.windows.helpers import put_window
from tests.simulator.test_findings import ran_at
from tests.support.world_clock import HOUR, ORIGIN, at


def test_a_pool_sends_no_start_early_after_the_clock_jumps_back(world):
    put_pool(world, slots=0)
    world.put(at=at(100), pool="db")
    world.advance_to(100)
    world.step_clock(-50)
    put_pool(world, slots=1)
    world.advance(49)
    assert world.starts() == []
    world.advance(2)
    assert len(world.starts()) == 1


def test_a_run_that_one_window_has_let_go_is_not_waived_by_a_later_one(world):
    world.put(at=at(10), sla=sla(end="+50s"))
    put_window(world, "first", start=5, duration=10)
    put_window(world, "second", start=40, duration=60, waive_deadlines=True)
    world.advance_to(20)
    assert world.claim(world.last_start())
    world.advance_to(65)
    assert [time for time, *_ in standing_violations(world)] == [10]


def test_the_earliest_of_the_steps_that_report_one_name_meets_its_deadline(world):
    begin(world, {"a": {}, "b": {}}, sla={"steps": {"load": {"expected_end_time": "+10s"}}})
    world.event("step", start_of(world, "b"), step="load", status="succeeded")
    world.event("step", start_of(world, "a"), step="load", status="started")
    world.advance(20)
    assert violations(world) == []


def test_a_step_that_is_not_needed_does_not_make_its_run_late_after_an_outage(world):
    steps = {"load": {}, "undo": {"after": "load", "when": "failed"}}
    begin(world, steps, sla=sla(end="+10s"))
    world.advance(20)
    finish(world, "load", time=3605)
    assert (world.run(3600).close_time, standing_violations(world)) == (3605, [])


def test_a_terminated_run_is_no_failure_once_its_timed_out_step_proves_to_have_succeeded(world):
    begin(world, {"a": {}, "b": {"after": "a", "when": "finished"}}, timeout=5)
    world.event("started", start_of(world, "a"))
    world.command("cancel_run", run_id=world.run(3600).run_id, terminate=True)
    world.advance(6)
    assert world.run(3600).state == "failed"
    finish(world, "a", time=3601)
    assert (world.run(3600).state, world.run(3600).error) == ("terminated", None)


def test_a_wait_for_an_upstream_times_out_in_time_after_the_clock_jumps_back(world):
    world.put(at=at(10), after=["absent"], upstream_timeout=60)
    world.restart(down_for=HOUR)
    world.advance(1)
    world.step_clock(100 - HOUR)
    world.advance(55)
    assert world.run(10).state == "deferred"
    world.advance(40)
    assert world.run(10).reason == "upstream_timeout"


def test_a_step_that_times_out_before_any_worker_has_it_has_not_started(world):
    begin(world, {"a": {"sla": {"expected_start_time": "+10s"}}}, timeout=5)
    world.advance(20)
    assert states(world) == {"a": "timed_out"}
    assert [time for time, *_ in standing_violations(world)] == [3600]


def test_a_step_whose_worker_says_only_that_it_failed_has_started(world):
    begin(world, {"a": {"sla": {"expected_start_time": "+10s"}}})
    finish(world, "a", status="failed")
    world.advance(20)
    assert violations(world) == []


def test_a_watched_job_that_succeeded_before_a_late_skip_has_met_its_deadlines(world):
    world.put(protocol="watch", every=100, sla=sla("+10s", "+20s"))
    world.stop()
    world.advance_to(150)
    world.request({"type": "skip", "schedule": "job", "time": at(100)})
    world.start()
    assert world.run(100).reason == "by_request"
    world.report(ran_at(100))
    assert (world.outcomes(), standing_violations(world)) == ([(100, "succeeded")], [])


def test_a_start_that_is_taken_just_after_a_takeover_counts_against_the_rate(world):
    put_pool(world, rate="6/m")
    trigger_many(world, 2)
    world.restart(down_for=60)
    assert world.claim(world.starts()[0])
    world.advance(9)
    assert len(world.starts()) == 1
    world.advance(2)
    assert len(world.starts()) == 2


def test_a_run_that_a_pause_dropped_while_it_waited_is_the_root_of_what_misses_it(world):
    world.put("first", at=at(10))
    world.put("second", at=at(10), after=["first"], upstream_timeout=100)
    world.put("third", at=at(10), after=["second"], upstream_timeout=20)
    world.advance_to(15)
    world.command("pause", "second")
    world.advance_to(40)
    (run,) = world.command("list_runs", "third")["items"]
    assert (run["reason"], run["blocked_by"].partition("@")[0]) == ("upstream_timeout", "default/second")


def test_a_window_s_put_is_not_answered_while_a_copy_of_a_refused_order_could_be_published(world):
    world.put(at=at(10))
    world.advance_to(9)
    world.broker.queues[topology.work_queue("default")].is_refusing = True
    world.advance_to(10.5)
    definition = {"start": at(10), "duration": 100}
    sent = world.send(topology.COMMANDS, {"type": "put_window", "window": "w", "definition": definition})
    world.advance_to(19)
    assert world.reply_to(sent) is None
    world.advance_to(35)
    assert world.reply_to(sent).ok


def test_a_wait_that_was_extended_in_a_leap_times_out_in_time_after_the_clock_jumps_back(world):
    world.put("first", at=at(10), pool="absent", backend="v1")
    world.put(at=at(10), after=["first"], upstream_timeout=60, backend="v1")
    world.advance_to(20)
    world.restart(down_for=HOUR)
    world.advance(5)
    world.step_clock(30 - world.now)
    world.advance_to(65)
    assert world.run(10).state == "deferred"
    world.advance_to(400)
    assert world.run(10).reason == "upstream_timeout"


def test_an_upstream_that_was_sent_in_a_leap_does_not_prolong_a_wait_after_the_clock_jumps_back(world):
    world.put("first", at=at(10))
    world.put(at=at(10), after=["first"], upstream_timeout=60)
    world.restart(down_for=HOUR)
    world.advance(1)
    world.step_clock(100 - world.now)
    world.advance_to(155)
    assert world.run(10).state == "deferred"
    world.advance_to(200)
    assert world.run(10).reason == "upstream_timeout"


def test_a_request_for_a_proof_that_was_sent_in_a_leap_holds_up_no_time_out(world):
    world.put("first", at=at(10))
    world.put(at=at(10), after=["first"], upstream_timeout=20)
    request = WatchUpstream("default/first", world.shard_of(), ORIGIN + HOUR)
    for message in envelopes.to_invoker(world.shard_of("first"), [request]):
        world.broker.publish(message)
    world.advance_to(35)
    assert world.run(10).reason == "upstream_timeout"


def test_a_proof_that_was_given_in_a_leap_lets_no_wait_overlook_a_success(world):
    world.put("up", at=at(10))
    world.put("down", at=at(10), after="up", upstream_timeout=10)
    world.advance_to(15)
    proof = UpstreamChanged("default/up", (), ORIGIN + HOUR)
    for message in envelopes.to_invoker(world.shard_of("down"), [proof]):
        world.broker.publish(message)
    world.queue("invoker", "up").hold()
    world.complete(world.starts("up")[0])
    world.advance_to(25)
    world.heal()
    assert len(world.starts("down")) == 1


@pytest.mark.parametrize(("after", "sent"), [("absent", [10, 20]), ("other", [10])])
def test_an_edit_of_after_applies_to_a_run_that_a_time_out_has_let_go(world, after, sent):
    keys = {"every": 10, "end": at(25), "overlap": "buffer_all", "on_upstream_timeout": "run"}
    world.put(**keys, after="absent", upstream_timeout=2)
    world.advance_to(30)
    world.put(**keys, after=after, upstream_timeout=60)
    world.complete(world.last_start())
    world.advance(5)
    assert [start.nominal_time for start in world.starts()] == sent


def test_a_run_that_a_recovery_closed_still_says_so_after_one_of_its_steps_is_corrected(world):
    begin(world, {"a": {}, "b": {}})
    world.stop()
    world.advance(10)
    recover_store(world.store, ORIGIN + 3605, world.clock.now)
    world.start()
    finish(world, "a")
    assert states(world) == {"a": "succeeded", "b": "lost"}
    assert (world.run(3600).state, world.run(3600).error) == (
        "lost",
        "it was open when the store was recovered",
    )


def test_late_word_of_a_step_s_success_retracts_the_run_s_alarm_though_the_step_was_tried_again(world):
    steps = {"a": {"timeout": 5, "retry": {"tries": 2, "backoff": 1}}}
    world.put(at=at(10), steps=steps, sla=sla(end="+8s"))
    world.advance_to(10)
    first = world.last_start()
    assert world.claim(first)
    world.advance_to(20)
    assert len(standing_violations(world)) == 1
    world.complete(first, time=12)
    world.complete(world.last_start())
    world.advance(1)
    assert standing_violations(world) == []


def test_a_failure_that_takes_the_end_of_a_timed_pause_away_is_announced_as_a_pause(world):
    world.put(pause_on_failure=True)
    world.trigger()
    world.command("pause", until=at(60))
    world.complete(world.last_start(), "failed")
    world.command("pause", note="still looking")
    world.advance(1)
    assert [notice.on_failure for notice in world.notices("schedule.paused")] == [False, True]
