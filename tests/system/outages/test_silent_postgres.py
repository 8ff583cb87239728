"""A proxy keeps a node's connections to PostgreSQL open, and carries nothing over them."""

import time

from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient, seconds
from tests.support.postgres_proxy import PostgresProxy


def test_a_node_fires_and_answers_again_after_all_its_connections_fall_silent(
    broker_url, postgres_url, tmp_path
):
    with (
        PostgresProxy(postgres_url) as proxy,
        NodeProcess(broker_url, tmp_path, store=proxy.url) as node,
        PlainClient(broker_url) as client,
    ):
        client.put("tick", every=1, protocol="send")
        starts = client.starts()
        starts.take()
        assert client.ledger("tick")
        proxy.silence()
        silent_from = time.time()
        client.until(
            lambda: any(seconds(start["nominal_time"]) > silent_from + 1 for start in starts.bodies())
        )
        node.await_ready()
        assert {run["state"] for run in client.ledger("tick", until=int(silent_from) + 1)} == {"sent"}
        assert "has not answered" in node.log_text()
        assert node.faults() == []
