"""A diamond of schedules over two live nodes: its failure, its time-outs and its repair."""

from itertools import count

from dueline.messages.names import schedule_key, shard_of
from tests.support.plain_client import PlainClient
from tests.system.end_to_end.helpers import runs_in
from tests.system.failover.fleet import ENDLESS_LEASE, SHARDS, name_of

DAY = {"from": "2020-01-02T00:00:00Z", "to": "2020-01-02T00:00:00Z"}
DAILY = {"cron": "0 0 * * *", "end": "2020-02-01T00:00:00Z"}


def test_a_failure_and_its_cascade_cross_between_nodes_at_every_level(fleet):
    one, other = fleet.start(2, ENDLESS_LEASE)
    owners = fleet.await_shared_by(one, other)

    def name_on(node, stem):
        names = (f"{stem}-{number}" for number in count())
        return next(
            n for n in names if owners[shard_of(schedule_key("default", n), SHARDS)][0] == name_of(node)
        )

    extract, report = name_on(one, "extract"), name_on(one, "report")
    left, right = name_on(other, "left"), name_on(other, "right")
    with PlainClient(fleet.broker_url) as client:
        client.put(extract, **DAILY)
        starts = client.starts()
        client.put(left, **DAILY, after=extract, upstream_timeout=1)
        client.put(right, **DAILY, after=extract)
        client.put(report, **DAILY, after=[left, right])
        for name in (extract, left, right, report):
            client.command("backfill", name, **DAY)
        failed = starts.take(schedule=extract)
        client.complete(failed, "failed")
        runs_in(client, extract, "failed")
        assert runs_in(client, left, "missed")[0]["blocked_by"] == f"default/{extract}@{DAY['to']}"
        client.put(left, **DAILY, after=extract)

        planned = client.command("rerun", run_id=failed["run_id"], downstream=True, dry_run=True)["run_ids"]
        assert client.command("rerun", run_id=failed["run_id"], downstream=True)["run_ids"] == planned
        for done, run_id in enumerate(planned):
            start = starts.take(run_id=run_id)
            assert done == 3 or not starts.bodies(schedule=report)
            client.complete(start)
        runs_in(client, report, "succeeded")
        assert sorted({start["run_id"] for start in starts.bodies()}) == sorted([failed["run_id"], *planned])
        assert [run_id.partition("@")[0] for run_id in planned] == [
            f"default/{name}" for name in (extract, left, right, report)
        ]
