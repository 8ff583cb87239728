"""A job gets its whole timeout and no more, however late the answer to its claim reaches its worker."""

from dueline.actors.runtime.ingress import REPLY_SECONDS
from dueline.broker import topology
from tests.support.world_clock import at


def neighbour(world, *, in_same_shard):
    names = (f"job{number}" for number in range(40))
    return next(name for name in names if (world.shard_of(name) == world.shard_of("job")) is in_same_shard)


def claim_beside_a_stuck_shard(world, run_id):
    """Sends a list of two claims, whose reply then waits for the second. Returns its correlation id."""
    other = neighbour(world, in_same_shard=False)
    world.put(other)
    run_ids = [run_id, world.trigger(other)]
    world.queue("invoker", other).hold()
    return world.send(topology.EVENTS, [{"type": "started", "run_id": i, "claim": "mine"} for i in run_ids])


def time_of_time_out(world, run_id):
    world.advance(60)
    run = world.run(run_id)
    assert run.state == "timed_out"
    return run.close_time


def test_a_grant_that_is_answered_late_takes_nothing_from_the_timeout(world):
    world.put(timeout=10, heartbeat_timeout=99)
    run_id = world.trigger()
    answers = world.broker.queues[world.node.answers_queue("callback")]
    answers.hold()
    world.send(topology.EVENTS, {"type": "started", "run_id": run_id, "claim": "mine"})
    world.advance(2)
    world.heal()
    world.advance_to(11.9)
    assert world.run(run_id).state == "running"
    world.advance_to(12.1)
    assert world.run(run_id).state == "timed_out"


def test_a_grant_whose_list_waits_for_another_shard_is_not_timed_out_meanwhile(world):
    world.put(timeout=1)
    run_id = world.trigger()
    request = claim_beside_a_stuck_shard(world, run_id)
    world.advance_to(3.5)
    assert (world.reply_to(request), world.controls()) == (None, [])
    world.heal()
    assert [reply.result.proceed for reply in world.reply_to(request)] == [True, True]
    assert time_of_time_out(world, run_id) == 4.5


def test_a_grant_whose_list_gives_up_on_another_shard_keeps_its_timeout(world):
    world.put(timeout=8)
    run_id = world.trigger()
    request = claim_beside_a_stuck_shard(world, run_id)
    world.advance_to(REPLY_SECONDS)
    assert [reply.ok for reply in world.reply_to(request)] == [True, False]
    assert time_of_time_out(world, run_id) == REPLY_SECONDS + 8


def test_a_refused_claim_whose_reply_is_late_does_not_take_a_try_that_was_handed_back_meanwhile(world):
    world.put()
    run_id = world.trigger()
    assert world.claim(run_id, "early", ahead=True)
    request = claim_beside_a_stuck_shard(world, run_id)
    world.event("started", run_id, claim="early", hand_back=True)
    world.advance(1)
    world.heal()
    assert not world.reply_to(request)[0].result.proceed
    assert world.claim(run_id, "next")


def test_a_claim_that_is_lost_on_its_way_to_the_invoker_is_granted_only_when_its_worker_asks_again(world):
    marked = neighbour(world, in_same_shard=True)
    world.put(marked, timeout=1)  # its timer sends a marker
    world.trigger(marked)
    world.put(timeout=10)
    run_id = world.trigger()
    world.queue("invoker").drop()
    assert world.claim(run_id) is None
    world.heal()
    world.advance_to(8)
    assert world.run(run_id).state == "queued"
    assert world.claim(run_id)
    assert time_of_time_out(world, run_id) == 18


def test_word_of_a_beginning_that_waited_out_an_outage_does_not_begin_the_timeout_again(world):
    world.put(timeout=300, heartbeat_timeout=9_999)
    run_id = world.trigger()
    assert world.claim(run_id, "mine", ahead=True)
    world.stop()
    began = {"type": "started", "run_id": run_id, "claim": "mine", "time": at(0)}
    world.send(topology.EVENTS, began, reply=False)
    world.advance_to(250)
    world.start()
    assert time_of_time_out(world, run_id) == 300


def test_a_claim_that_waited_out_a_long_outage_and_is_answered_late_keeps_its_timeout(world):
    world.put(timeout=10, heartbeat_timeout=99)
    run_id = world.trigger()
    world.stop()
    world.claim(run_id, time=0)
    world.advance_to(600)
    world.start()
    world.advance(2)
    assert world.claim(run_id)  # its worker no longer listened for the first answer
    world.advance_to(611.9)
    assert world.run(run_id).state == "running"
    world.advance_to(612.1)
    assert world.run(run_id).state == "timed_out"


def test_a_worker_that_only_repeats_its_claim_gains_a_minute_at_most(world):
    world.put(timeout=10)
    run_id = world.trigger()
    while world.claim(run_id):
        world.advance(5)
    assert (world.run(run_id).state, world.now) == ("timed_out", 65)
