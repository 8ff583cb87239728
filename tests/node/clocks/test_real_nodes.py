"""Real nodes, one of which has a wall clock that the test can shift."""

import os
import time
from pathlib import Path
from unittest import mock

from tests.support.node import NodeProcess
from tests.support.plain_client import EVENTS, PlainClient, event_of, seconds
from tests.support.waiting import until


class ShiftedNode(NodeProcess):
    def shift_clock(self, by_seconds):
        self.shift_file = self.log_path.with_suffix(".shift")
        self.shift_file.touch()
        with self.shift_file.open("r+") as file:
            file.write(f"{by_seconds:20}")
        return self

    def start(self, wait=False):
        shifted = {"PYTHONPATH": str(Path(__file__).parent / "shifted"), "SHIFT_FILE": str(self.shift_file)}
        with mock.patch.dict(os.environ, shifted):
            super().start(wait)
        self.await_listening()
        return self


def note_early_starts(client):
    early = []

    def note(message):
        if seconds(message.body["nominal_time"]) > time.time():
            early.append(message.body)

    return early, client.listen("dueline.work.default", note)


def await_a_new_start(client, starts):
    now = time.time()
    client.until(lambda: any(seconds(start["nominal_time"]) > now for start in starts.bodies()))


def test_a_node_that_is_ahead_says_so_and_starts_and_stamps_nothing(broker_url, postgres_url, tmp_path):
    with (
        ShiftedNode(broker_url, tmp_path, store=postgres_url).shift_clock(0) as node,
        PlainClient(broker_url) as client,
    ):
        node.await_ready()
        client.put("tick", every=1, protocol="send")
        client.put("job", queue="other")
        run = {"run_id": client.command("trigger", "job")["run_id"], "try_number": 1}
        early, starts = note_early_starts(client)
        await_a_new_start(client, starts)

        node.shift_clock(30)
        assert node.await_unready("clock") == "clock: the node's clock is 30 s ahead of the store's"
        until(lambda: node.metric("dueline_shards_owned") == 0)
        findings = client.until(
            lambda: {f["code"] for f in client.command("doctor", all_codes=True)["findings"]}
        )
        assert "wrong_clock" in findings
        assert node.metric("dueline_clock_trusted") == 0
        assert round(node.metric("dueline_clock_skew_seconds")) == 30
        for queue in ("callback", "celery", "executor"):
            assert client.channel.queue_declare(f"dueline.{queue}", passive=True).method.consumer_count == 0
        client.send(event_of("completed", run, status="succeeded"), exchange=EVENTS)

        node.shift_clock(0)
        await_a_new_start(client, starts)
        (closed,) = client.until(lambda: client.ledger("job", state="succeeded"))
        assert seconds(closed["close_time"]) <= time.time()
        assert (early, node.faults()) == ([], [])
        assert [len(node.logged(event)) for event in ("clock_wrong", "clock_trusted")] == [1, 1]


def test_a_store_whose_clock_cannot_be_set_is_served_under_a_wider_limit(broker_url, postgres_url, tmp_path):
    flags = ("--shards", "2", "--max-clock-skew", "1m")
    with (
        ShiftedNode(broker_url, tmp_path, *flags, store=postgres_url).shift_clock(30) as node,
        PlainClient(broker_url) as client,
    ):
        node.await_ready()
        client.put("tick", every=1, protocol="send")
        early, starts = note_early_starts(client)
        await_a_new_start(client, starts)
        assert (early, round(node.metric("dueline_clock_skew_seconds")), node.faults()) == ([], 30, [])


def test_on_sqlite_a_jump_ahead_and_back_strands_nothing(broker_url, tmp_path):
    with ShiftedNode(broker_url, tmp_path).shift_clock(0) as node, PlainClient(broker_url) as client:
        node.await_ready()
        client.put("tick", every=1, protocol="send")
        early, starts = note_early_starts(client)
        await_a_new_start(client, starts)

        node.shift_clock(500 * 86_400)
        node.await_unready("the clock jumped 500 d ahead")
        until(lambda: node.metric("dueline_shards_owned") == 0)
        node.shift_clock(0)
        await_a_new_start(client, starts)
        assert (early, client.ledger("tick", state="missed"), node.faults()) == ([], [], [])

        # After a restart the jump is believed, since it may be an outage.
        assert node.stop() == 0
        node.shift_clock(500 * 86_400).start()
        client.until(lambda: early)
        node.kill()
        node.shift_clock(0).start().await_ready()
        now = time.time()
        client.until(lambda: any(now < seconds(s["nominal_time"]) < now + 60 for s in starts.bodies()))
        assert node.logged("cursors_reset")
