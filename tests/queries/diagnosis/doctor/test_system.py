"""The system's own faults. Each is caused, and must be found without its neighbours."""

import pytest

from dueline.broker import topology
from tests.queries.diagnosis.helpers import codes, doctor, listed, moment, only, work
from tests.support.world_clock import DAY, HOUR, at


def test_a_generator_that_stands_still(world):
    world.put(every=10)
    world.node.freeze("generator")
    world.advance_to(14)
    assert codes(world) == []
    world.advance_to(18)
    finding = only(world, "generator_late", "critical", "system")
    assert finding.schedules[0].detail == "a due time is 8 s overdue, and has no start yet"


def test_a_generator_that_was_late_once_is_over_and_one_that_is_late_again_is_not(world):
    def be_late_for(time):
        world.node.freeze("generator")
        world.advance_to(time + 8)
        world.node.thaw()
        world.settle()
        work(world, time + 9)

    world.put(every=60)
    be_late_for(60)
    finding = only(world, "generator_late", "over", "system")
    assert ("generate latency 8 s" in finding.evidence[0], finding.since, finding.until) == (
        True,
        moment(60),
        moment(68),
    )
    be_late_for(120)
    assert only(world, "generator_late", "warning", "system").since == moment(60)
    work(world, 180)
    only(world, "generator_late", "over", "system")
    assert codes(world, since=at(150)) == []


def test_an_outage_longer_than_the_span_examined(world):
    world.put(every=60, catchup_window=10)
    world.restart(down_for=3 * HOUR + 30)
    diagnosis = doctor(world)
    assert listed(diagnosis) == [("missed_runs", "warning", "system"), ("generator_late", "over", "system")]
    assert "180 of them missed" in diagnosis.findings[1].schedules[0].detail


@pytest.mark.parametrize("overlap", ["skip", "buffer_all"])
def test_the_crowd_after_an_outage_is_not_blamed_on_the_job(world, overlap):
    world.put(every=10, overlap=overlap)
    world.restart(down_for=95)
    work(world, 140, takes=2)
    only(world, "generator_late", "over", "system")


def test_starts_that_are_late_on_request_are_nobody_s_fault(world):
    world.put(every=10, overlap="buffer_all")
    world.command("pause")
    world.advance_to(95)
    world.command("resume", catch_up=True)
    world.put("once", at=[at(20), at(-2 * HOUR)])
    work(world, 99)
    assert len(world.runs()) == 9
    assert codes(world) == []


def test_a_slow_invoker_is_not_a_slow_generator(world):
    world.put(every=60)
    world.advance_to(45)
    world.queue("invoker").hold()
    world.advance_to(68)
    assert "invoker's queue" in only(world, "publish_late", "critical", "system").evidence[-1]
    world.heal()
    work(world, 70)
    evidence = only(world, "publish_late", "over", "system").evidence[0]
    assert "generate latency 0 s, action delay 8 s" in evidence


def test_slow_confirms(world):
    world.put(every=60)
    world.work_queue().confirm_after(7)
    work(world, 130)
    assert "action delay 7 s" in only(world, "publish_late", "warning", "system").evidence[0]


def test_a_queue_that_refuses_starts_and_the_skips_that_follow(world):
    world.put(every=1)
    world.work_queue().refuse()
    world.advance_to(9)
    assert "may be full" in only(world, "publish_late", "critical", "system").evidence[-1]


def test_a_start_that_expires_with_nothing_running(world):
    world.put(every=60, catchup_window=10)
    world.work_queue().refuse()
    world.advance_to(80)
    assert world.outcomes() == [(60, "missed: buffer_expired")]
    diagnosis = doctor(world)
    assert listed(diagnosis) == [("publish_late", "warning", "system"), ("missed_runs", "warning", "system")]
    assert "nothing running" in diagnosis.findings[0].schedules[0].detail


@pytest.mark.parametrize("overlap", ["skip", "buffer_one", "buffer_all"])
def test_slow_completions_leave_the_job_innocent(world, overlap):
    world.put(every=2, overlap=overlap, catchup_window=10)
    work(world, 33, takes=1, reports_after=14)
    diagnosis = doctor(world)
    expired = [("missed_runs", "warning", "system")] * (overlap != "skip")
    assert listed(diagnosis) == [("slow_completions", "warning", "system"), *expired]
    assert "callback latency 14 s" in diagnosis.findings[0].evidence[0]


def test_completions_that_are_still_backed_up(world):
    world.put(every=2)
    work(world, 2, takes=9)
    world.queue("callback").hold()
    world.complete(world.last_start())
    world.advance_to(40)
    assert "dueline.callback" in only(world, "slow_completions", "critical", "system").evidence[-1]


def test_slow_completions_that_hold_nothing_up_are_no_finding(world):
    world.put(every=30)
    work(world, 100, takes=1, reports_after=8)
    assert codes(world) == []


def test_a_cursor_in_the_future(world):
    world.put(every="1d", protocol="send")
    world.step_clock(3 * DAY)
    world.take_starts()
    world.step_clock(-3 * DAY + 10)
    assert "2 d 23 h ahead" in only(world, "cursor_in_future", "critical", "system").schedules[0].detail


def test_an_unowned_shard(world):
    world.put(every=10)
    fence = world.node.fences[world.shard_of()]
    world.node.lose(fence.shard)
    world.store.leases.release(fence)
    world.advance_to(30)
    finding = only(world, "unowned_shard", "critical", "system")
    assert finding.evidence == [f"1 shard unowned: {fence.shard}."]
    assert [each.schedule for each in finding.schedules] == ["job"]


def test_dead_letters(world):
    world.send(topology.EVENTS, b"\xc1", reply=False)
    assert only(world, "dead_letters", "warning", "sender").evidence == ["1 message in dueline.dead."]


def test_the_worst_comes_first(world):
    world.send(topology.EVENTS, b"\xc1", reply=False)
    world.put("busy", every=10)
    world.put("deserted", every=10, queue="nobody")
    world.advance_to(16)
    ranked = [(finding.severity, finding.code) for finding in doctor(world).findings]
    assert ranked == [("critical", "no_consumers"), ("warning", "dead_letters"), ("info", "slow_pickup")]
