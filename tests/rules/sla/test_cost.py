"""The monitor works from timers, and only for schedules that have an `sla`."""

from collections import Counter

import pytest

from dueline.actors.monitor import Monitor
from dueline.store.drivers.sqlite import SqliteDatabase
from tests.rules.sla.helpers import sla, sql
from tests.support.world import World


def monitor_cost(folder, monkeypatch, **definition):
    """The monitor's reads and messages, and its rows, over a minute with 20 such schedules or with none."""
    folder.mkdir()
    reads = Counter()
    with World(folder, shard_count=1) as world, monkeypatch.context() as patch:
        take_turn, roles = world.node.take_turn, []
        patch.setattr(world.node, "take_turn", lambda role: (roles.append(role), take_turn(role)))
        for method in ("rows", "rows_for_each"):

            def counted(self, name, *arguments, read=getattr(SqliteDatabase, method), **parts):  # noqa: B008
                reads[name] += roles[-1] == "monitor"
                return read(self, name, *arguments, **parts)

            patch.setattr(SqliteDatabase, method, counted)
        for number in range(20 if definition else 0):
            world.put(f"job-{number}", **definition)
        for _ in range(3):
            world.advance(20)
            for start in world.take_starts():
                world.complete(start, "failed")
        tables = ("touches", "deadlines", "violations", "compliance")
        rows = sum(len(sql(folder, f"SELECT * FROM {table}")) for table in tables)
        return +reads, len(world.queue("monitor").history), rows


def test_schedules_without_sla_cost_the_monitor_nothing(tmp_path, monkeypatch):
    idle = monitor_cost(tmp_path / "idle", monkeypatch)

    assert monitor_cost(tmp_path / "plain", monkeypatch, every=10) == idle
    assert monitor_cost(tmp_path / "sla", monkeypatch, every=10, sla=sla("+5s")) != idle


def test_a_record_is_not_read_again_before_its_deadline(tmp_path, monkeypatch):
    reads, _, _ = monitor_cost(tmp_path / "distant", monkeypatch, every="1d", sla=sla("+5s"))

    assert (reads["deadline_record"], reads["deadlines_to_wake"]) == (20, 0)


@pytest.mark.parametrize("are_dirty", [False, True])
def test_the_deadlines_that_an_outage_leaves_are_judged_over_many_turns(world, monkeypatch, are_dirty):
    names = [f"job-{number}" for number in range(60)]
    for name in names:
        world.put(name, every=60, sla=sla("+30s"))
    world.stop()
    world.advance(90 * 60 + 40)
    verdicts, commit = [], Monitor._commit

    def recording(self, writes):
        verdicts.append(sum(len(write.changes.violations) for write in writes))
        return commit(self, writes)

    monkeypatch.setattr(Monitor, "_commit", recording)
    world.node.start()
    if are_dirty:
        world.node.take_turn("monitor")
        world.node.freeze("monitor")
        world.settle()
        for start in world.take_starts():
            world.complete(start)
        world.node.thaw()
    world.settle()

    assert max(verdicts) < 2_500
    assert sum(verdicts) == len(world.notices("sla.alarm")) == 90 * len(names)


def test_a_burst_of_alarms_is_published_in_parts_and_whole(world, monkeypatch):
    monkeypatch.setattr("dueline.actors.monitor._MAX_DUE_A_TURN", 4)
    world.restart()
    for number in range(20):
        world.put(f"job{number}", every=60, offset=10, sla=sla("+10s"))
    sizes, take_turn = [], Monitor.take_turn

    def counting(*given):
        effects = take_turn(*given)
        sizes.append(sum(len(effect.messages) for effect in effects if effect.token is not None))
        return effects

    monkeypatch.setattr(Monitor, "take_turn", counting)
    world.advance(60)
    assert max(sizes) == 4
    assert sorted(alarm.schedule for alarm in world.notices("sla.alarm")) == sorted(
        f"job{number}" for number in range(20)
    )
