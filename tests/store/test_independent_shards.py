"""Nothing needs a transaction across shards, so a store that has none could serve."""

import contextlib
import itertools
import sqlite3

import pytest
from msgspec.structs import asdict

from dueline.broker import topology
from dueline.messages.names import shard_of
from dueline.messages.windows import WINDOWS_KEY
from dueline.node.recovery import recover_store
from dueline.store.database import StoreError
from dueline.store.shard.rows import Changes
from tests.rules.pools.helpers import put_pool
from tests.rules.sla.helpers import leap_to, sla, totals, violations
from tests.rules.windows.helpers import put_window
from tests.support.world import World
from tests.support.world_clock import DAY, ORIGIN, at


def one_name_a_shard(world):
    return list({world.shard_of(f"job-{n}"): f"job-{n}" for n in range(20)}.values())


def all_rows(folder):
    """Returns every row of the store, each with its shard, or None if it belongs to none."""
    found = set()
    with contextlib.closing(sqlite3.connect(folder / "world.db")) as connection:
        connection.row_factory = sqlite3.Row
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in map(dict, connection.execute(f"SELECT * FROM {table}")):
                found.add((owner_of(table, row), table, *row.values()))
    return found


def owner_of(table, row):
    if table == "windows":
        return shard_of(WINDOWS_KEY, 2)
    key = row["pool"] if table == "pool_grants" else row.get("key")
    return row.get("shard", key and shard_of(key, 2))


def test_every_kind_of_change_reaches_only_its_own_shard_s_rows(tmp_path):
    with World(tmp_path) as world:
        commit, kinds = world.store.commit, set()

        def commit_one_by_one(writes):
            for write in writes:
                before = all_rows(tmp_path)
                assert commit([write]) == []
                assert {row[0] for row in before ^ all_rows(tmp_path)} <= {write.fence.shard}
                kinds.update(kind for kind, rows in asdict(write.changes).items() if rows)
            return []

        world.store.commit = commit_one_by_one
        names = one_name_a_shard(world)
        for name, team in itertools.product(names, "ab"):
            world.put(name, every=60, end=at(120), sla=sla("+2s"), labels={"team": team})
        for name in names:
            world.command("trigger", name, request_id="once")
        put_pool(world, slots=1)
        put_window(world, duration=5, labels={"team": "none"})
        world.put("pipeline", every=60, end=at(120), steps={"a": {"pool": "db"}, "b": {"after": ["a"]}})
        world.put("report", every=60, end=at(120), after=["pipeline"], sla=sla("+50s"))
        for time in (10, 70, 130):
            world.advance_to(time, stride=5)
            for start in world.take_starts():
                world.complete(start, "failed")
        leap_to(world, 402 * DAY)
        world.advance(70)
        leap_to(world, 900 * DAY)
        world.advance(70)
        for name in (*names, "report"):
            world.put(name, every=60)
        put_window(world, "another", duration=5)
        world.stop()
        recover_store(world.store, ORIGIN, ORIGIN, cursors_only=True)
    assert kinds == set(Changes.__struct_fields__)


@contextlib.contextmanager
def restarting_if_cut_off(world):
    try:
        yield
    except StoreError:
        world.restart()


@pytest.mark.parametrize("kept", [0, -1], ids=["first", "last"])
def test_a_crash_when_only_one_of_a_turn_s_shards_has_committed_loses_nothing(tmp_path, kept):
    def crash_in(commit_number):
        """Returns what that commit of several shards was writing, or None if there are not that many."""
        (folder := tmp_path / str(commit_number)).mkdir()
        with World(folder, start=58) as world:
            names, commit, numbers, kinds = (
                one_name_a_shard(world),
                world.store.commit,
                itertools.count(),
                set(),
            )
            for name in names:
                world.put(name, every=60, sla=sla("+2s"))

            def commit_some(writes):
                if len(writes) > 1 and next(numbers) == commit_number:
                    commit([writes[kept]])
                    kinds.update(kind for kind, rows in asdict(writes[kept].changes).items() if rows)
                    raise StoreError("cut off")
                return commit(writes)

            world.store.commit = commit_some
            with restarting_if_cut_off(world):
                world.advance_to(70)
            world.advance_to(80)
            run_ids = sorted({start.run_id for start in world.take_starts()})
            assert len(run_ids) == len(names)
            with restarting_if_cut_off(world):
                events = [{"type": "completed", "run_id": each, "status": "succeeded"} for each in run_ids]
                world.send(topology.EVENTS, events, reply=False)
                world.advance_to(90)
            world.advance_to(100)

            for name in names:
                assert [(run.nominal_time, run.state) for run in world.runs(name)] == [(60, "succeeded")]
            assert totals(world) == dict.fromkeys(names, (1, 0, 1))
            assert {alarm.id for alarm in world.notices("sla.alarm")} == {
                v.id for v in violations(world, None)
            }
            return kinds if next(numbers) > commit_number else None

    interrupted = itertools.takewhile(lambda kinds: kinds is not None, map(crash_in, range(100)))
    assert set().union(*interrupted) >= {"runs", "violations", "removed_dirty_marks", "removed_notices"}
