"""A dependant in another namespace, on a real broker and PostgreSQL."""

from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.system.end_to_end.helpers import runs_in

DAY = {"from": "2020-01-02T00:00:00Z", "to": "2020-01-02T00:00:00Z"}


def test_a_dependant_starts_when_its_period_has_succeeded(broker_url, postgres_url, tmp_path):
    end = {"end": "2020-02-01T00:00:00Z"}
    with (
        NodeProcess(broker_url, tmp_path, "--shards", "4", store=postgres_url) as node,
        PlainClient(broker_url) as client,
    ):
        ingest = {"cron": "0 */12 * * *", "queue": "ingest", "overlap": "allow_all", **end}
        client.command("put_schedule", "ingest", namespace="data", definition=ingest)
        after = {"schedule": "ingest", "namespace": "data"}
        client.put("rollup", cron="0 0 * * *", queue="rollup", after=after, **end)
        client.command("backfill", "rollup", **DAY)
        [waiting] = runs_in(client, "rollup", "deferred")
        assert waiting["waiting_for"] == [{"kind": "upstream", "name": "data/ingest"}]
        assert waiting["blocked_by"] == "data/ingest@2020-01-01T12:00:00Z"

        client.command("backfill", "ingest", namespace="data", **DAY | {"from": "2020-01-01T12:00:00Z"})
        starts = client.starts("ingest")
        first, last = sorted((starts.take(), starts.take()), key=lambda start: start["run_id"])
        client.complete(first)
        client.until(lambda: client.ledger("rollup")[0]["blocked_by"].endswith("02T00:00:00Z"))
        client.complete(last)
        assert client.starts("rollup").take()["run_id"] == waiting["run_id"]
        assert node.faults() == []
