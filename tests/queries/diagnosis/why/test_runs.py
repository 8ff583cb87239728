"""`why`, for a time that has a row in the ledger."""

import pytest

from tests.queries.diagnosis.helpers import why, work
from tests.support.world_clock import HOUR, at


def phases(explanation):
    return [(span.phase, span.seconds) for span in explanation.timeline]


def test_the_reply_is_the_run_s_record_and_an_explanation(world):
    world.put(every=10)
    work(world, 15, takes=2)
    found = why(world, 10)
    assert world.run(10).items() <= found.items()
    assert found.explanation == (
        "job was due Mon 2030-01-07 00:00:10 UTC. It succeeded at 00:00:12, after running for 2 s."
    )
    assert (found.outcome, found.advice) == ("recorded", [])
    assert why(world) == why(world, schedule=None, run_id=found.run_id) == found


def test_each_phase_gets_its_own_time(world):
    world.put(every=30, overlap="buffer_all")
    work(world, 45, takes=100)
    world.node.freeze("generator")
    world.advance_to(61)
    world.node.thaw()
    world.advance_to(66)
    world.queue("executor").delay(4)
    world.complete(world.last_start(), time=63)
    world.advance_to(75)
    work(world, 81, takes=6)
    found = why(world, 60)
    assert phases(found) == [
        *(("generate", 1), ("overlap_wait", 2), ("callback", 3)),
        *(("publish", 4), ("pickup", 5), ("run", 6)),
    ]
    assert "It first waited 2 s for the run due 00:00:30." in found.explanation
    assert found.advice == ['Start a worker for the queue "default", or more if all are busy.']


def test_a_wait_for_the_invoker_is_not_the_generator_s(world):
    world.put(every=60)
    world.advance_to(45)
    world.queue("invoker").hold()
    world.advance_to(63)
    world.heal()
    assert phases(why(world)) == [("generate", 0), ("publish", 3), ("pickup", 0)]


def test_open_runs(world):
    world.put(every=10, overlap="buffer_all")
    world.node.consumers.clear()
    world.advance_to(22)
    queued = why(world, 10)
    assert "That queue has 1 start waiting and 0 consumers." in queued.explanation
    assert (queued.timeline[-1].phase, queued.timeline[-1].end_time) == ("pickup", None)
    assert "deferred for 2 s" in why(world, 20).explanation
    world.work_queue().purge()
    assert "the start was purged" in why(world, 10).explanation
    world.claim(world.last_start(), worker="w1")
    world.advance(3)
    assert 'running on the worker "w1" for 3 s' in why(world, 10).explanation


@pytest.mark.parametrize(
    ("worker", "sentence", "advice"),
    [
        ({"takes": 15}, "held by the run due 00:00:10, which took 15 s.", "Make the job faster"),
        ({"takes": 2, "reports_after": 13}, "The job is not at fault", "See why completions arrive late"),
    ],
)
def test_a_skip_names_what_held_the_slot(world, worker, sentence, advice):
    world.put(every=10)
    work(world, 26, **worker)
    found = why(world, 20)
    assert sentence in found.explanation
    assert found.advice[0].startswith(advice)


def test_a_skip_behind_a_start_that_nobody_takes(world):
    world.put(every=10, queue="nobody")
    world.advance_to(20)
    found = why(world)
    assert found.explanation.endswith("Its queue has 1 start waiting and 0 consumers.")
    assert found.advice[0].startswith('Start a worker for the queue "nobody"')


def test_a_time_inside_a_range_of_misses(world):
    world.put(every=60, catchup_window=10, sla={"expected_start_time": "+5s"})
    world.restart(down_for=3 * HOUR + 30)
    world.advance(11)
    found = why(world, HOUR)
    assert (found.state, found.reason, found.count, found.nominal_time) == ("missed", "not_buffered", 180, 60)
    assert "2 h late, and its catchup window is 10 s" in found.explanation
    assert "--from 2030-01-07T00:01:00Z --to 2030-01-07T03:00:00Z" in found.advice[-1]
    assert [each.status for each in found.deadlines] == ["breached"]
    assert [each.cause for each in found.violations] == ["scheduler_delay"]
    assert why(world, HOUR + 1).outcome == "never_due"


@pytest.mark.parametrize(
    ("definition", "time", "reason", "words"),
    [
        ({"catchup": "latest"}, 10, "coalesced", "runs only the newest"),
        ({"overlap": "cancel_other"}, 10, "replaced", "a newer start replaced it"),
        ({"overlap": "buffer_all"}, 1_020, "buffer_overrun", "fills the buffer"),
        ({"overlap": "buffer_all", "remaining_actions": 1}, 10, "exhausted", "the schedule was exhausted"),
    ],
)
def test_what_an_outage_drops(world, definition, time, reason, words):
    world.put(every=1, **definition)
    world.restart(down_for=time + 10)
    found = why(world, time)
    assert found.reason == reason
    assert words in found.explanation
    assert found.advice


def test_a_start_that_the_broker_never_took(world):
    world.put(every=60, catchup_window=10)
    world.work_queue().refuse()
    world.advance_to(65)
    assert "the broker has not confirmed it" in why(world).explanation
    world.advance_to(80)
    found = why(world)
    assert "The broker had not accepted it: the broker refused the start" in found.explanation
    assert phases(found) == [("generate", 0), ("publish", 10)]


def test_a_start_that_no_worker_claimed(world):
    world.put(every=60, catchup_window=10, claims=True)
    world.advance_to(80)
    assert "no worker had claimed it by 00:01:10" in why(world).explanation


def test_failures_retries_and_a_later_backfill(world):
    world.put(every=60, retry={"tries": 2, "backoff": 5})
    work(world, 62, takes=1, status="failed")
    assert "Try 2 will be sent at 00:01:06." in why(world).explanation
    work(world, 70, takes=1, status="failed")
    assert 'The error: "disk full". This is try 2' in why(world).explanation
    assert "dueline backfill job" in why(world).advice[-1]
    world.backfill(60, 60)
    work(world, 71)
    found = why(world)
    assert [run.state for run in found.manual_runs] == ["succeeded"]
    assert found.advice == []


@pytest.mark.parametrize(
    ("definition", "words", "advice"),
    [({"timeout": 5}, "It timed out", "`timeout`"), ({}, "It was lost", "`heartbeat_timeout`")],
)
def test_a_trigger_whose_worker_goes_silent(world, definition, words, advice):
    world.put(**definition)
    run_id = world.trigger()
    world.claim(run_id)
    world.advance(70)
    found = why(world)
    assert found == why(world, run_id=run_id)
    assert found.explanation.startswith(f"job was triggered Mon 2030-01-07 00:00:00 UTC. {words}")
    assert advice in found.advice[0]


def test_an_at_that_was_put_late(world):
    world.put(at=[at(-60), at(-2 * HOUR)])
    assert "Its `at` had passed when it was put" in why(world, -60).explanation
    assert "was over an hour old when it was put" in why(world, -2 * HOUR).explanation


def test_deadlines(world):
    world.put(every=60, sla={"expected_start_time": "+5s", "expected_end_time": "+10s"})
    work(world, 73, takes=13)
    found = why(world)
    assert [(d.expected_time, d.status) for d in found.deadlines] == [(65, "met"), (70, "breached")]
    assert "It missed its deadline to finish by 00:01:10, by 3 s" in found.explanation
    assert found.advice[0].startswith('The longest phase was "run", at 13 s. Make the job faster')
    assert [each.status for each in why(world, 120).deadlines] == ["pending", "pending"]


@pytest.mark.parametrize(
    ("queue", "words"), [("callback", "events are backed up, with"), ("invoker", "the scheduler is late")]
)
def test_word_of_a_run_that_waits_in_a_queue(world, queue, words):
    world.put(every=60)
    world.advance_to(59)
    world.queue(queue).hold()
    work(world, 62, claims=False)
    assert words not in why(world).explanation
    world.advance(5)
    assert words in why(world).explanation


def test_a_deadline_behind_backed_up_events_blames_no_earlier_run(world):
    world.put(every=60, sla={"expected_end_time": "+5s"})
    world.advance_to(59)
    world.queue("callback").hold()
    work(world, 75, claims=False)
    assert why(world).explanation.endswith("workers' events were held up on their way to the scheduler.")


def test_a_queue_that_cannot_be_declared_is_not_taken_for_a_full_one(world):
    world.put(every=60)
    world.work_queue().delete(can_be_declared=False)
    world.advance_to(65)
    assert "may declare that queue" in why(world).advice[0]
