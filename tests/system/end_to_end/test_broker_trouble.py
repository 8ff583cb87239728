"""Queues that vanish or fill up, and connections that are closed."""

from tests.support.rabbitmq import virtual_host_of
from tests.system.end_to_end.helpers import due_times, fresh_start, runs_in


def test_a_deleted_work_queue_is_declared_again_and_gets_its_start(node, client):
    client.put("report", queue="reports")
    client.channel.queue_delete("dueline.work.reports")
    run_id = client.command("trigger", "report")["run_id"]

    runs_in(client, "report", "queued")
    start = client.starts("reports").take()
    assert start["run_id"] == run_id and start["attempt"] > 1
    assert node.metric("schedule_action_errors_total") == start["attempt"] - 1


def test_a_full_work_queue_holds_up_no_other(node, client):
    full = {"x-queue-type": "classic", "x-max-length": 1, "x-overflow": "reject-publish"}
    client.channel.queue_declare("dueline.work.full", durable=True, arguments=full)
    client.send({"type": "filler"}, exchange="", routing_key="dueline.work.full")
    # Enough of each that both shards, and so the same batches, carry starts for both queues.
    names = {queue: [f"{queue}-{number}" for number in range(8)] for queue in ("full", "free")}
    client.put_all({name: {"queue": queue} for queue in names for name in names[queue]})
    free = client.work("free")

    client.ask([{"type": "trigger", "schedule": name} for name in names["full"] + names["free"]])
    client.until(lambda: node.metric("schedule_action_errors_total") >= 8)
    assert [free.take(schedule=name)["attempt"] for name in names["free"]] == [1] * 8
    assert {run["state"] for name in names["full"] for run in client.ledger(name)} == {"dispatching"}

    assert client.starts("full").take(type="start")["attempt"] > 1


def test_the_node_reconnects_and_is_not_ready_meanwhile(rabbitmq, node, client):
    virtual_host = virtual_host_of(node.url)
    client.put("clock", every="1s", overlap="allow_all")
    starts = client.work()
    starts.take()

    def connections_of_node():
        found = rabbitmq.api("GET", "vhosts", virtual_host, "connections")
        return [each["name"] for each in found if "dueline node" in (each.get("user_provided_name") or "")]

    connection = client.until(connections_of_node, what="the node's connections", pause_seconds=0.2)[0]
    # The limit keeps the node out for as long as the test looks at it.
    rabbitmq.api("PUT", "vhost-limits", virtual_host, "max-connections", body={"value": 0})
    rabbitmq.api("DELETE", "connections", connection)
    client.until(lambda: "limit" in node.get("/readyz")[1], what="/readyz to give the reason")
    assert (node.get("/readyz")[0], node.get("/healthz")[0]) == (503, 200)
    assert node.metric("dueline_shards_owned") == 0
    client.send({"type": "put_schedule", "schedule": "sent-meanwhile", "definition": {}})

    rabbitmq.api("DELETE", "vhost-limits", virtual_host, "max-connections")
    node.await_ready()
    client.until(lambda: client.request({"type": "describe", "schedule": "sent-meanwhile"}).body["ok"])
    fresh_start(starts, "clock")
    times = [time for run in client.ledger("clock") for time in due_times(run)]
    assert times == list(range(times[0], times[-1] + 1))
    assert (node.metric("dueline_reconnects_total"), node.metric("dueline_shards_owned")) == (1, 2)
