"""The dashboard's own reads, on both stores."""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from dueline.messages.commands import ListSchedules
from dueline.queries import dashboard
from dueline.queries.deadline_totals import compliance, worst_groups
from dueline.web.deadline_pages import last_days
from dueline.web.store_reads import ReadCache
from tests.support.world import World
from tests.support.world_clock import HOUR, since_origin

EVERYTHING = ListSchedules(namespace="*")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_searches_and_totals(database, request, tmp_path):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    with World(tmp_path, store_url=url) as world:
        world.put("Über_100%!", every="3h")
        world.put("uberx100x", every="5h", paused=True)
        world.put("gone", every="1h")
        world.command("delete_schedule", "gone")
        world.put("idle", namespace="uber")
        world.put("load", every="1h", sla={"expected_end_time": "+10m"})
        world.advance_to(HOUR)
        world.complete(world.last_start())
        world.advance_to(2.5 * HOUR, stride=300)
        read, now = dashboard.Reader(world.store).read, world.clock.now

        def found(*words):
            return [
                row.summary.schedule for row in read(dashboard.search, EVERYTHING, list(words), now).items
            ]

        assert found("UBER") == ["uberx100x"]
        assert found("ÜBER") == found("_100") == found("100%") == found("!", "ber") == ["Über_100%!"]
        assert found("gone") == found("' OR 1=1 --") == []
        assert read(dashboard.count_schedules, EVERYTHING, []) == {"active": 2, "paused": 1, "idle": 1}

        world.put("sooner", every="10m", namespace="uber")
        coming = read(dashboard.upcoming, EVERYTHING, 3, now)
        assert [since_origin(each.time) for each in coming] == [9_600, 3 * HOUR, 3 * HOUR]
        assert {each.row.summary.schedule: each.row.latest_states for each in coming}["load"] == [
            "succeeded",
            "queued",
        ]
        today = datetime.fromtimestamp(now, UTC).date()
        totals = read(compliance, EVERYTHING, last_days(7, today), today)
        assert [day[1:] for day in totals.days] == [(0, 0)] * 6 + [(1, 1)]
        assert totals.causes == [("no_worker", 1)]
        worst = read(worst_groups, EVERYTHING, last_days(7, today), "schedule")
        assert worst.items == [("default/load", 1, 1)]


def test_a_slow_answer_is_shared_and_reused_and_a_failure_is_not(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("dueline.web.store_reads.time", clock)
    answers = iter([1, 0, 2])

    async def read():
        clock.now += 1
        return 2 // next(answers)

    async def ask():
        reads = ReadCache()
        assert await asyncio.gather(reads.get("key", read), reads.get("key", read)) == [2, 2]
        clock.now += 19
        assert await reads.get("key", read) == 2
        clock.now += 2
        with pytest.raises(ZeroDivisionError):
            await reads.get("key", read)
        assert await reads.get("key", read) == 1

    asyncio.run(ask())
