"""Queries and declarations keep no command waiting, and what waits for them is bounded."""

import pytest

from dueline.actors.gateway import command_checker, query_runner
from dueline.actors.runtime import envelopes
from dueline.broker import topology
from dueline.messages.internal import Marker
from dueline.queries import answers

DESCRIBE = {"type": "describe", "schedule": "job"}
PAUSE = {"type": "pause", "schedule": "job"}
LARGE = "x" * 250_000
PREFETCH = 64


def put(name, **definition):
    return {"type": "put_schedule", "schedule": name, "definition": definition}


def send(world, body):
    return world.send(topology.COMMANDS, body)


def codes(replies):
    return ["ok" if reply.ok else reply.error.code for reply in replies]


def unacknowledged(world):
    return len(world.node._actors["gateway"].subscriptions[topology.GATEWAY_QUEUE].unacknowledged)


def release(world, pool):
    world.node.background.release(pool)
    world.advance(0.1)


@pytest.fixture
def described(monkeypatch):
    """Has an entry for each `describe` that has been run."""
    calls, describe = [], answers.describe
    monkeypatch.setattr(answers, "describe", lambda *given: calls.append(1) or describe(*given))
    return calls


def test_commands_and_small_queries_overtake_a_bulk_list(world, described):
    world.put()
    world.node.background.hold("bulk_queries")
    bulk = send(world, [DESCRIBE] * 500)
    world.put("other")
    assert described == []
    assert codes(world.request([DESCRIBE] * 3)) == ["ok"] * 3
    assert world.reply_to(bulk) is None
    release(world, "bulk_queries")
    assert codes(world.reply_to(bulk)) == ["ok"] * 500


def test_bulk_lists_are_served_in_rotation(world):
    world.put()
    slices = world.node.background.hold("bulk_queries")
    long, short = send(world, [DESCRIBE] * 2_000), send(world, [DESCRIBE] * 20)
    while world.reply_to(short) is None:
        slices.pop()()
        world.advance(0.1)
    assert world.reply_to(long) is None


def test_a_list_that_gets_on_slowly_is_answered_and_so_is_one_that_waits_behind_it(world):
    world.put()
    slices = world.node.background.hold("bulk_queries")
    lists = [send(world, [DESCRIBE] * 20) for _ in range(4)]
    for _ in lists:
        world.advance(10, stride=5)
        slices.pop()()
        world.advance(0.1)
    release(world, "bulk_queries")
    assert [codes(world.reply_to(each)) for each in lists] == [["ok"] * 20] * 4


def test_a_reply_that_cannot_fit_is_not_read_to_its_end(world, described):
    world.put(input=LARGE)
    assert codes(world.request([DESCRIBE] * 2_000)) == ["too_large"] * 2_000
    assert len(described) < 150


def test_large_replies_are_gathered_a_few_at_a_time(world, described):
    world.put(input=LARGE)
    slices = world.node.background.hold("bulk_queries")
    lists = [send(world, [DESCRIBE] * 40) for _ in range(8)]
    while slices:
        slices.pop()()
        world.advance(0.01)
        sent = sum(world.reply_message(each) is not None for each in lists)
        assert (len(described) - 40 * sent) * len(LARGE) < 32 * 2**20
    assert all(codes(world.reply_to(each)) == ["ok"] * 40 for each in lists)


def test_queries_are_read_no_faster_than_the_broker_takes_their_replies(world, described):
    world.put(input=LARGE)
    world.broker.queues["outsider.replies"].confirm_after(2)
    asked = [send(world, DESCRIBE) for _ in range(100)]
    assert len(described) < 75
    assert world.request(PAUSE).ok
    world.advance(3, stride=1)
    assert all(world.reply_to(each).ok for each in asked)


def test_a_page_of_large_items_reads_few_more_than_it_shows(world, monkeypatch):
    world.request([put(f"job-{n:03}", input=LARGE[:70_000]) for n in range(55)])
    world.request([put(f"job-{n:03}", input=LARGE[: 70_000 * (n < 65)]) for n in range(55, 200)])
    counts, page = [], world.store.listings.schedules
    monkeypatch.setattr(
        world.store.listings, "schedules", lambda *given: counts.append(given[-1]) or page(*given)
    )
    first = world.command("list_schedules", None, limit=1_000)
    assert first.next_page and sum(counts) < 2 * len(first["items"])
    assert [each.schedule for each in world.listing("list_schedules")] == [f"job-{n:03}" for n in range(200)]


def test_waiting_queries_leave_room_in_the_prefetch(world):
    world.put()
    world.node.background.hold("small_queries")
    asked = [send(world, DESCRIBE) for _ in range(100)]
    lists = [send(world, [DESCRIBE, put("job", description=str(n))]) for n in range(100)]
    world.advance(1)
    assert unacknowledged(world) <= PREFETCH - 16
    release(world, "small_queries")
    assert all(world.reply_to(each).ok for each in asked)
    outcomes = [codes(world.reply_to(each)) for each in lists]
    assert outcomes == [["ok", "ok"]] * 32 + [["unavailable", "ok"]] * 68
    assert unacknowledged(world) == 0


def test_queries_are_left_to_the_broker_only_while_none_gets_through(world):
    world.put()
    slices = world.node.background.hold("small_queries")
    for seconds in (6, 0):
        for _ in range(PREFETCH):
            send(world, DESCRIBE)
        world.advance(seconds, stride=1)
    assert unacknowledged(world) == PREFETCH
    slices.pop()()
    world.advance(0.1)
    assert unacknowledged(world) == 16


def test_too_many_waiting_lists_are_refused_but_for_their_changes(world, monkeypatch):
    monkeypatch.setattr(query_runner, "_MAX_REQUEST_BYTES", 100_000)
    world.put()
    world.node.background.hold("bulk_queries")
    first = send(world, [DESCRIBE] * 100)
    assert codes(world.request([*[DESCRIBE] * 100, PAUSE])) == [*["unavailable"] * 100, "ok"]
    assert world.describe().paused
    release(world, "bulk_queries")
    assert codes(world.reply_to(first)) == codes(world.request([DESCRIBE] * 100)) == ["ok"] * 100


def test_a_query_sees_no_later_change_of_its_list_and_a_crash_loses_neither(world):
    world.put()
    world.node.background.hold("small_queries")
    asked = send(world, [DESCRIBE, PAUSE, put("other"), DESCRIBE])
    alone = send(world, DESCRIBE)
    world.stop()
    world.node.background.release("small_queries")
    world.start()
    before, *_, after = world.reply_to(asked)
    assert (before.result.paused, after.result.paused) == (False, True)
    assert world.reply_to(alone).ok


@pytest.mark.parametrize("query_ends", [True, False])
def test_a_marker_waits_for_an_earlier_change_but_only_briefly(world, query_ends):
    world.put()
    world.node.background.hold("small_queries")
    send(world, [DESCRIBE, PAUSE])
    marker = envelopes.batch(topology.GATEWAY_QUEUE, 0, [Marker(0.0)])
    world.broker.publish(marker)
    world.advance(0.5)
    assert marker.body not in [message.body for message in world.queue("callback").history]
    if query_ends:
        release(world, "small_queries")
        assert world.describe().paused
    else:
        world.advance(0.5)
    assert marker.body in [message.body for message in world.queue("callback").history]


@pytest.mark.parametrize("reply", [True, False])
def test_a_list_that_is_slow_to_check_holds_up_only_commands_for_its_own_schedules(world, monkeypatch, reply):
    world.put("other")
    for name in ("_FIRST_SLICE_SECONDS", "_SLICE_SECONDS"):
        monkeypatch.setattr(command_checker, name, 0)
    with monkeypatch.context() as patch:
        patch.setattr(world, "settle", lambda: None)
        slow = world.send(topology.COMMANDS, [put("bad", every="often"), *[put("job")] * 20], reply=reply)
        follower, other = send(world, PAUSE), send(world, {"type": "pause", "schedule": "other"})
    for role in ("gateway", "invoker", "gateway"):
        world.node.take_turn(role)
    assert world.reply_to(other).ok
    assert (world.reply_to(slow), world.reply_to(follower)) == (None, None)
    world.step_clock(60)
    assert world.reply_to(follower).ok
    assert world.describe().paused
    if reply:
        assert codes(world.reply_to(slow)) == ["invalid", *["ok"] * 20]
    assert len(world.dead_letters()) == (0 if reply else 1)


@pytest.fixture
def new_queues(world, monkeypatch):
    """Twenty puts whose queues do not exist, on a broker that declares nothing until it is let."""
    monkeypatch.setattr("dueline.actors.gateway.queue_declarer._MAX_WAIT_SECONDS", 0)
    for number in range(20):
        world.work_queue(f"q{number}").delete()
    world.node.background.hold("declarations")
    return [put(f"q{number}", queue=f"q{number}") for number in range(20)]


def test_a_put_is_answered_once_its_queue_exists_and_others_overtake(world, new_queues):
    bulk = send(world, new_queues)
    assert world.request({"type": "pause", "schedule": "q0"}).ok
    single = send(world, put("job"))
    for _ in range(2):
        world.node.background.hold("declarations").pop()()
    world.advance(0.1)
    assert world.reply_to(single).ok
    assert world.reply_to(bulk) is None
    release(world, "declarations")
    assert codes(world.reply_to(bulk)) == ["ok"] * 20
    assert not any(world.work_queue(f"q{number}").is_missing for number in range(20))


def test_stored_puts_are_confirmed_however_slow_their_queues_and_no_start_is_lost(world, new_queues):
    bulk = send(world, new_queues)
    run_id = world.trigger("q19")
    world.advance(16, stride=1)
    assert codes(world.reply_to(bulk)) == ["ok"] * 20
    assert world.starts() == []
    release(world, "declarations")
    world.advance(30, stride=1)
    assert [start.run_id for start in world.take_starts("q19")] == [run_id]


def test_a_start_declares_the_queue_that_a_dead_node_did_not_get_to(world, new_queues):
    send(world, new_queues)
    world.stop()
    world.node.background.hold("declarations").clear()
    world.node.background.release("declarations")
    world.start()
    run_id = world.trigger("q19")
    world.advance(2)
    assert [start.run_id for start in world.take_starts("q19")] == [run_id]


def test_a_declaration_that_fails_after_the_put_was_stored_says_both(world, new_queues):
    world.work_queue("q1").can_be_declared = False
    bulk = send(world, new_queues[:2])
    release(world, "declarations")
    good, bad = world.reply_to(bulk)
    assert good.ok
    assert "could not be declared: access refused; the schedule is stored" in bad.error.message
    assert world.describe("q1").state == "idle"


def test_past_the_limit_of_waiting_declarations_a_put_is_refused_and_not_stored(
    world, new_queues, monkeypatch
):
    monkeypatch.setattr("dueline.actors.gateway.queue_declarer._MAX_WAITING", 12)
    bulk = send(world, new_queues)
    release(world, "declarations")
    assert codes(world.reply_to(bulk)) == ["ok"] * 12 + ["unavailable"] * 8
    assert len(world.listing("list_schedules")) == 12
