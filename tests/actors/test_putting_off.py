"""While a worker claims its way through a burst, confirms and completions wait, and nothing depends on it."""

import pytest

from dueline.actors import put_off_events
from dueline.actors.invoker import timing
from dueline.actors.invoker.bursts import SHARD_PREFETCH, PendingWork
from dueline.actors.runtime.sharded_writer import WorkBatch
from dueline.broker import topology
from dueline.messages.commands import Pause
from dueline.messages.events import Completed, Started
from dueline.messages.internal import Due, Marker, Published, Requested, Ticket

LIST = timing.LONG_LIST_ITEMS


class Burst:
    """A worker that has run one list of starts, and whose claims for the next are on their way."""

    def __init__(self, world, **definition):
        self._world = world
        for number in range(4 * LIST):
            world.put(f"job{number}", every=60, **definition)
        world.advance_to(60)
        self._starts = world.take_starts()
        self.first = self._starts[:LIST]
        world.report(self._claims(0))

    def starts_of(self, number):
        return self._starts[number * LIST :][:LIST]

    def _claims(self, number):
        starts = self.starts_of(number)
        return [{"type": "started", "run_id": s.run_id, "claim": "c", "ahead": True} for s in starts]

    def go_on(self, number=1, completed=None, **fields):
        """Sends a list of claims and one of completions, which the callback actor gets together."""
        starts = self.first if completed is None else completed
        completions = [
            {"type": "completed", "run_id": s.run_id, "status": "succeeded", **fields} for s in starts
        ]
        self._world.node.freeze("callback")
        self._world.send(topology.EVENTS, self._claims(number))
        self._world.send(topology.EVENTS, completions, reply=False)
        self._world.node.thaw()
        self._world.settle()

    def closed(self):
        return self._world.metric("schedule_runs_total", state="succeeded")


@pytest.fixture(autouse=True)
def two_lists_make_a_burst(monkeypatch):
    monkeypatch.setattr(put_off_events, "_CLAIMS_OF_A_BURST", 2 * LIST)


def test_completions_wait_until_the_claims_stop_and_keep_the_time_at_which_they_came(world):
    burst = Burst(world)
    burst.go_on()
    assert burst.closed() == 0
    world.advance(timing.CLAIMS_GAP_SECONDS)
    assert burst.closed() == LIST
    assert world.run(burst.first[0].run_id).close_time == 60


def test_completions_go_on_in_parts_and_wait_again_if_the_claims_had_only_paused(world, monkeypatch):
    monkeypatch.setattr(put_off_events, "EVENTS_A_PART", LIST)
    burst = Burst(world)
    burst.go_on()
    burst.go_on(2, burst.starts_of(1))
    world.advance(timing.CLAIMS_GAP_SECONDS)
    assert burst.closed() == LIST
    burst.go_on(3, burst.starts_of(2))
    world.advance(timing.CLAIMS_GAP_SECONDS - 0.001)
    assert burst.closed() == LIST
    world.advance(0.002)
    assert burst.closed() == 2 * LIST
    world.advance(timing.PART_GAP_SECONDS)
    assert burst.closed() == 3 * LIST


def test_a_short_list_of_completions_does_not_wait(world):
    burst = Burst(world)
    burst.go_on(completed=burst.first[:1])
    assert burst.closed() == 1


def test_another_worker_s_completions_do_not_wait(world):
    burst = Burst(world)
    burst.go_on(worker="another")
    assert burst.closed() == LIST


def test_completions_do_not_wait_for_the_first_claims(world):
    burst = Burst(world)
    world.advance(1)
    burst.go_on()
    assert burst.closed() == LIST


def test_claims_that_never_stop_do_not_keep_completions_for_long(world, monkeypatch):
    monkeypatch.setattr(timing, "CLAIMS_GAP_SECONDS", 3_600)
    burst = Burst(world, heartbeat_timeout=600)
    for start in burst._starts:
        world.claim(start, "c", ahead=True)  # so that no timer sends a marker
    burst.go_on()
    world.advance(timing.MAX_PUT_OFF_SECONDS - 0.1)
    assert burst.closed() == 0
    world.advance(0.1)
    assert burst.closed() == LIST


def test_completions_do_not_fill_the_prefetch(world, monkeypatch):
    monkeypatch.setattr(put_off_events, "MAX_LISTS", 2)
    burst = Burst(world)
    burst.go_on()
    assert burst.closed() == 0
    burst.go_on(2)
    assert burst.closed() == LIST


@pytest.mark.parametrize("limit", [{"timeout": 1}, {"sla": {"expected_end_time": "+1s"}}])
def test_no_verdict_overlooks_completions_that_wait(world, monkeypatch, limit):
    monkeypatch.setattr(timing, "CLAIMS_GAP_SECONDS", 3_600)
    burst = Burst(world, **limit)
    burst.go_on()
    assert burst.closed() == 0
    world.advance(3)
    blamed = {notice.schedule for notice in world.notices()} | {c.run_id for c in world.controls()}
    assert burst.closed() == LIST
    assert blamed and blamed.isdisjoint(each for s in burst.first for each in (s.schedule, s.run_id))


@pytest.mark.parametrize("mishap", [lambda world: world.restart(), lambda world: world.step_clock(-30)])
def test_completions_that_wait_outlast_a_crash_or_a_jump_of_the_clock(world, mishap):
    burst = Burst(world)
    burst.go_on()
    mishap(world)
    assert {world.run(start.run_id).state for start in burst.first} == {"succeeded"}


def confirms(name, can_wait=True):
    items = [Published(f"default/{name}{n}", "id", 1, 1, 60, None, can_wait) for n in range(LIST)]
    return WorkBatch(0, items, "a delivery")


CLAIM = WorkBatch(0, [Requested("default/a0", Started(run_id="id", claim="c"), Ticket("answers", "g", 0))])


@pytest.fixture
def pending_work():
    work = PendingWork()
    work.add([confirms("a"), confirms("b"), CLAIM], [], 60)
    assert work.take(60) == [CLAIM]
    return work


def test_confirms_wait_until_the_claims_stop(pending_work):
    assert pending_work.wake_time() == 60 + timing.CONFIRMS_GAP_SECONDS
    assert pending_work.take(pending_work.wake_time()) == [confirms("a"), confirms("b")]


@pytest.mark.parametrize("now", [59, 60 + timing.MAX_PUT_OFF_SECONDS])
def test_confirms_do_not_wait_for_claims_that_never_stop(pending_work, now):
    pending_work.add([CLAIM], [], now)
    assert pending_work.take(now) == [CLAIM, confirms("a"), confirms("b")]


@pytest.mark.parametrize(
    ("item", "names"),
    [
        (Requested("default/b0", Completed(run_id="id", status="succeeded")), "b"),
        (Requested("default/other", Pause(schedule="other")), "ab"),
        (Marker(60), "ab"),
    ],
)
def test_nothing_but_a_claim_overtakes_a_confirm_that_it_may_depend_on(pending_work, item, names):
    pending_work.add([WorkBatch(0, [item])], [], 60)
    assert pending_work.take(60) == [*map(confirms, names), WorkBatch(0, [item])]


def test_a_due_time_takes_along_the_confirm_that_may_free_its_slot(pending_work):
    due = WorkBatch(0, [Due("default/b0", 1, 0, 60, None, 60, [], [])])
    pending_work.add([], [due], 60)
    assert pending_work.take(60) == [due, confirms("b")]


@pytest.mark.parametrize(
    ("definition", "state"),
    [
        ({}, "dispatching"),
        ({"protocol": "send"}, "sent"),
        ({"overlap": "allow_all"}, "queued"),
        ({"input": "x" * 3_000}, "queued"),
        ({"pool": "shared"}, "queued"),
        ({"steps": {"only": {}}}, "queued"),
    ],
)
def test_a_confirm_that_other_starts_may_wait_for_is_not_put_off(world, monkeypatch, definition, state):
    monkeypatch.setattr(timing, "LONG_LIST_ITEMS", 1)
    world.command("put_pool", None, pool="shared", definition={"slots": 1})
    world.put("other")
    world.put(**definition)
    assert world.claim(world.trigger("other"))
    assert world.run(world.trigger()).state == state


def test_confirms_do_not_fill_their_shard_s_prefetch(pending_work):
    pending_work.add([confirms("c")] * (SHARD_PREFETCH - 2), [], 60)
    assert len(pending_work.take(60)) == SHARD_PREFETCH


def test_the_confirms_of_a_shard_that_is_taken_again_are_still_applied(pending_work):
    pending_work.forget(0, keep_deliveries=True)
    assert pending_work.take(60) == [confirms("a"), confirms("b")]
