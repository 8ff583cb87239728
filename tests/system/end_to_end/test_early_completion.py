"""A quick worker can finish before the node has heard that its start was published."""

from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.system.end_to_end.confirm_gate import ConfirmGate


def test_a_completion_that_overtakes_the_confirm_closes_the_run_once(broker_url, tmp_path):
    with (
        ConfirmGate(broker_url) as gate,
        NodeProcess(gate.url, tmp_path) as node,
        PlainClient(broker_url) as client,
    ):
        client.put("quick")
        starts = client.starts()
        gate.open.clear()
        client.command("trigger", "quick")
        start = starts.take()
        assert client.run(start)["state"] == "dispatching"
        client.complete(start, result="done")
        early = client.run(start)
        assert (early["state"], early["sent_time"]) == ("succeeded", None)

        gate.open.set()
        sent_time = client.until(lambda: client.run(start)["sent_time"])
        assert client.run(start) == {**early, "sent_time": sent_time}
        assert client.describe("quick")["info"]["action_count"] == 1
        assert node.metric("schedule_runs_total") == 1

        following = client.command("trigger", "quick")["run_id"]
        assert starts.take()["run_id"] == following
