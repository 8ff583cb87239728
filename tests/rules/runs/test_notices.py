"""run.missed, run.failed and schedule.paused."""

import pytest

from dueline.broker import topology
from tests.rules.runs.helpers import first_start


def test_a_range_of_misses_is_one_notice_in_json_with_the_fields_of_its_run(world):
    world.put("job", "team", every=60, catchup_window=10)
    world.restart(down_for=200)
    (message,) = world.broker.queues[topology.NOTICES].history
    assert (message.routing_key, message.content_type) == ("run.missed.team", "application/json")
    (notice,) = world.notices()
    assert (notice.type, notice.count) == ("RUN_MISSED", 3)
    assert "team/job" in notice.message
    assert world.runs(namespace="team")[0].items() <= notice.items()


@pytest.mark.parametrize(
    ("definition", "reason"),
    [({"overlap": "buffer_one"}, "buffer_expired"), ({"claims": True}, "not_picked_up")],
)
def test_later_misses_are_announced_too(world, definition, reason):
    first_start(world, catchup_window=10, **definition)
    world.advance_to(130)
    assert {notice.reason for notice in world.notices("run.missed")} == {reason}


def test_only_a_final_failure_is_announced(world):
    world.complete(first_start(world, retry={"tries": 2}), "failed")
    world.advance(1)
    assert world.notices() == []
    world.complete(world.last_start(), "failed", error="disk full")
    (notice,) = world.notices("run.failed.default")
    assert (notice.type, notice.state, notice.try_number) == ("RUN_FAILED", "failed", 2)
    assert "disk full" in notice.message


@pytest.mark.parametrize(("limit", "verdict"), [("timeout", "timed_out"), ("heartbeat_timeout", "lost")])
def test_a_verdict_is_announced_as_a_failure(world, limit, verdict):
    world.claim(first_start(world, **{limit: 10}))
    world.advance(10)
    assert [(notice.type, notice.state) for notice in world.notices()] == [("RUN_FAILED", verdict)]


def test_successes_skips_and_cancellations_are_not_announced(world):
    start = first_start(world)
    world.advance_to(130)
    world.complete(start, "cancelled")
    world.complete(world.trigger())
    assert (len(world.runs()), world.notices()) == (3, [])


def test_a_pause_is_announced_once_whoever_made_it(world):
    world.complete(first_start(world, pause_on_failure=True), "failed")
    world.command("resume")
    world.command("pause", note="by hand")
    world.command("pause", note="by hand")
    notices = world.notices("schedule.paused.default")
    assert [(n.type, n.schedule, n.on_failure) for n in notices] == [
        ("SCHEDULE_PAUSED", "job", True),
        ("SCHEDULE_PAUSED", "job", False),
    ]
    assert "by hand" in notices[1].message


@pytest.mark.parametrize("kind", ["run.missed", "run.failed", "schedule.paused"])
def test_a_notice_survives_a_crash_between_commit_and_publish(world, kind):
    start = first_start(world, catchup_window=10)
    world.advance_to(72)
    world.node.crash_after_commit()
    if kind == "run.missed":
        world.claim(start)
    elif kind == "run.failed":
        world.complete(start, "failed")
    else:
        world.request({"type": "pause", "schedule": "job"})
    assert (world.node.is_up, world.notices()) == (False, [])
    world.start()
    world.advance(10)
    world.restart()
    assert len(world.notices(kind)) == len(world.notices()) == 1


def test_a_notice_that_the_broker_refuses_is_sent_later(world):
    world.broker.queues[topology.NOTICES].refuse()
    world.complete(first_start(world), "failed")
    world.advance(10)
    world.heal()
    world.advance(10)
    assert [notice.type for notice in world.notices()] == ["RUN_FAILED"]
