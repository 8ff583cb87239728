"""Every command, against a real node."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from dueline.sdk import AsyncClient, Conflict, Invalid, NotFound
from tests.sdk.helpers import run_in_state
from tests.support.waiting import until


def test_a_schedule_is_put_edited_paused_resumed_and_deleted(client):
    first = datetime(2099, 1, 1, tzinfo=UTC)
    token = client.put_schedule("s", {"every": timedelta(hours=1), "start": first, "input": {"n": 1}})

    described = client.describe("s")
    assert described.conflict_token == token
    assert described.next_times[:2] == [first, first + timedelta(hours=1)]
    assert described.definition["input"] == {"n": 1}

    assert client.put_schedule("s", {"at": [first]}, conflict_token=token) != token
    with pytest.raises(Conflict):
        client.put_schedule("s", {}, conflict_token=token)
    with pytest.raises(Invalid, match='did you mean "buffer_one"'):
        client.put_schedule("s", {"overlap": "bufer_one"})

    client.pause("s", note="moving house")
    assert (client.describe("s").paused, client.describe("s").note) == (True, "moving house")
    client.resume("s")
    assert not client.describe("s").paused

    client.delete_schedule("s")
    with pytest.raises(NotFound):
        client.describe("s")


def test_runs_are_triggered_backfilled_cancelled_and_listed(client):
    client.put_schedule("s", {"cron": "0 0 * 1 * 2020", "dialect": "temporal", "claims": True})

    run_id = client.trigger("s", request_id="once")
    assert client.trigger("s", request_id="once") == run_id
    client.cancel_run(run_id)
    run_in_state(client, run_id, "cancelled")

    backfill_id = client.backfill("s", date(2020, 1, 1), "2020-01-05T00:00:00Z", overlap="allow_all")
    until(lambda: len(client.list_runs(state="queued").items) == 5)
    runs = client.iter_runs(schedule="s", until=datetime(2021, 1, 1, tzinfo=UTC), limit=2)
    assert [(run.nominal_time.day, run.backfill_id) for run in runs] == [
        (day, backfill_id) for day in (5, 4, 3, 2, 1)
    ]


def test_a_backfill_says_how_many_times_have_not_come(client, caplog):
    client.put_schedule("s", {"at": ["2020-01-01", "2090-01-01", "2091-01-01"], "paused": True})

    assert client.start_backfill("s", date(2020, 1, 1), date(2099, 1, 1)).left_out == 2
    backfill_id = client.backfill("s", date(2091, 1, 1), date(2099, 1, 1))
    assert f"{backfill_id} leaves out 1 due time(s)" in caplog.text


def test_the_async_client_puts_many_and_pages_through_its_own_namespace(node):
    names = [f"s{n:02}" for n in range(25)]

    async def main():
        async with AsyncClient(node.url, namespace="team") as client:
            results = await client.put_schedules({name: {} for name in names} | {"bad": {"cron": "no"}})
            await client.put_schedule("elsewhere", {}, namespace="default")

            assert [name for name, result in results.items() if isinstance(result, Invalid)] == ["bad"]
            assert [item.schedule async for item in client.iter_schedules(limit=10)] == names
            assert len((await client.list_schedules(namespace="*")).items) == 26
            described = await asyncio.gather(*map(client.describe, names))
            assert [item.conflict_token for item in described] == [results[name] for name in names]

    asyncio.run(main())


def test_a_trigger_sent_while_the_node_is_down_makes_one_run(node, client, monkeypatch):
    monkeypatch.setattr("dueline.sdk.client.retries._FIRST_PATIENCE_SECONDS", 0.05)
    client.put_schedule("s", {"overlap": "allow_all"})
    node.kill()

    with ThreadPoolExecutor() as threads:
        triggered = threads.submit(client.trigger, "s")
        node.start()
        run_id = triggered.result()

    later = client.trigger("s")
    assert {run.run_id for run in client.iter_runs()} == {run_id, later}
