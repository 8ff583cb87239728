"""What `why` and `doctor` read must not grow with the store, and no command may wait for `doctor`."""

import pytest

from dueline.broker import topology
from dueline.broker.transport import BrokerError
from dueline.queries.diagnosis.doctor import reading
from tests.queries.diagnosis.helpers import doctor, why, work
from tests.store.conftest import opened, place, store  # noqa: F401
from tests.support.world import World
from tests.support.world_clock import DAY
from tests.support.world_node import VirtualNode


def instructions_of(world, ask):
    """SQLite's own count of the work that it does, whatever plan it chose."""
    instructions = []
    connection = world.store._database._local.connection
    connection.set_progress_handler(lambda: instructions.append(1), 1)
    ask()
    connection.set_progress_handler(None, 0)
    return len(instructions)


def test_why_does_the_same_work_on_a_ledger_thirty_times_as_long(request, tmp_path):
    world = World(tmp_path)  # always on SQLite
    request.addfinalizer(world.store.close)

    def ask():
        for name, time in (("rare", None), ("rare", 7), ("job", None), ("job", 5), ("job", world.now // 2)):
            why(world, time and int(time), name)

    world.put("rare", at="2030-01-07T00:00:01Z")
    world.put(every=1, protocol="send", overlap="allow_all")
    world.advance_to(60, stride=30)
    short = instructions_of(world, ask)
    world.advance_to(1_800, stride=300)
    assert len(world.runs()) == 1_800
    assert 0 < instructions_of(world, ask) < 1.2 * short


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize(
    "statement",
    ["runs_back_from", "manual_runs_at", "violations_back_from", "revisions_before", "revisions_following"],
)
def test_one_schedule_s_past_is_read_by_an_index(place, statement):  # noqa: F811
    assert place.unindexed_steps(statement) == []


@pytest.mark.parametrize("on_postgres", [False, True])
def test_among_many_schedules_the_troubled_few_are_found(request, tmp_path, monkeypatch, on_postgres):
    monkeypatch.setattr(reading, "MAX_SCHEDULES", 8)
    monkeypatch.setattr(reading, "MAX_RUNS", 160)
    with World(tmp_path, store_url=request.getfixturevalue("postgres_url") if on_postgres else None) as world:
        world.store.leases.renew(world.node.name, 10 * DAY)
        world.step_clock(DAY)
        world.put("z-ahead", every="1d")
        world.step_clock(-DAY)
        for number in range(30):
            world.put(f"fine-{number}", every=12, protocol="send")
        world.put("z-deserted", every=15, queue="nobody", sla={"expected_start_time": "+2s"})
        world.put("z-slow", every=1, labels={"team": "red"}, queue="slow")
        world.node.consumers["dueline.work.default"] = 1
        work(world, 25, takes=100, queue="slow")

        diagnosis = doctor(world)
        assert {f.code: [each.schedule for each in f.schedules] for f in diagnosis.findings} == {
            "cursor_in_future": ["z-ahead"],
            "no_consumers": ["z-deserted"],
            "job_outlasts_interval": ["z-slow"],
            "deadlines_breached": ["z-deserted"],
        }
        assert diagnosis.schedules_examined == 8
        assert [note.partition(":")[0] for note in diagnosis.sampled] == ["schedules", "runs"]
        assert why(world, 15, "z-deserted").violations[0].cause == "no_worker"


@pytest.fixture
def set_aside(world):
    """The examinations that the gateway has begun. Each ends when it is called."""
    return world.node.background.hold("reports")


def test_commands_go_on_while_doctor_works_and_those_who_wait_share_an_answer(world, set_aside):
    first, *waiting = (world.send(topology.COMMANDS, {"type": "doctor"}) for _ in range(4))
    world.put(every=10)
    assert (len(set_aside), world.reply_to(first)) == (1, None)
    set_aside.pop()()
    world.advance(0.1)
    assert world.reply_to(first).ok
    set_aside.pop()()
    world.advance(0.1)
    assert [world.reply_to(each).result.schedules_examined for each in waiting] == [1, 1, 1]
    assert set_aside == []


def test_an_examination_that_hangs_is_given_up_and_its_late_answer_ignored(world, set_aside):
    asked = world.send(topology.COMMANDS, {"type": "doctor"})
    world.advance(16, stride=4)
    assert world.reply_to(asked).error.code == "unavailable"
    set_aside.pop()()
    world.advance(1)
    assert world.reply_to(asked).error.code == "unavailable"


def test_a_broker_that_does_not_answer_is_never_taken_for_health(world, monkeypatch):
    def depth(*_):
        raise BrokerError("no answer")

    monkeypatch.setattr(VirtualNode, "depth", depth)
    world.restart()
    world.put()
    world.trigger()
    assert world.request({"type": "doctor"}).error == {"code": "unavailable", "message": "no answer"}
    assert why(world).state == "queued"
