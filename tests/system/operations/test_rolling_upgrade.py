"""Follows the upgrade and the roll-back of docs/backup.md, between the first release and today's code."""

import contextlib
import json
import signal
import subprocess
import sys
import time

import pytest

from dueline.messages.features import LEVEL
from dueline.sdk import Client, Invalid
from tests.support import first_release
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.steady_load import DEFINITION, NAMES, steady_load
from tests.support.waiting import until

EACH = {"cron": "0 3 * * *", "catchup": "each"}
OLD_PROGRAM = """
import sys
from dueline.sdk import Client

with Client(sys.argv[1]) as client:
    name = sys.argv[2]
    client.put_schedule("old-program", {"cron": "0 3 * * *"})
    client.describe(name), client.why(name), client.shards(), client.sla_report(), client.list_violations()
    print(len(client.list_schedules().items), client.list_runs(state="succeeded").items[0].state)
"""


class Installation:
    def __init__(self, stack, broker_url, store_url, folder):
        self._stack, self.broker_url, self._store_url, self._folder = stack, broker_url, store_url, folder
        self.nodes = []

    def node(self, *, old, lease="10s"):
        flags = ("--shards", "4", "--lease", lease)
        node = NodeProcess(
            self.broker_url,
            self._folder,
            *flags,
            store=self._store_url,
            name=f"node-{len(self.nodes)}",
            environment=first_release.environment() if old else None,
        )
        self.nodes.append(node)
        return node

    def start(self, **options):
        return self._stack.enter_context(self.node(**options))

    def refusal_of_old_node(self):
        node = self.node(old=True).start(wait=False)
        self._stack.callback(node.kill)
        assert node.process.wait(60) == 1
        return node.log_text()


@pytest.fixture
def installation(request, broker_url, tmp_path):
    is_sqlite = getattr(request, "param", "postgres") == "sqlite"
    store_url = None if is_sqlite else request.getfixturevalue("postgres_url")
    with contextlib.ExitStack() as stack:
        yield Installation(stack, broker_url, store_url, tmp_path)


def name_of(node):
    return node.logged("node_ready")[0]["node"]


def await_even_shares(*nodes):
    def is_even():
        return all(node.metric("dueline_shards_owned") == 4 / len(nodes) for node in nodes)

    until(is_even, what="the shards to even out")


def change_every_shard(client):
    """The gateways take turns, so each release's invokers get commands from the other's gateway."""
    for name in NAMES:
        for _ in range(2):
            client.put_schedule(name, DEFINITION | {"description": str(time.time())})
        run_id = client.trigger(name)
        assert client.why(run_id=run_id).run_id == run_id


def test_nodes_are_upgraded_and_rolled_back_one_by_one_under_load(installation, broker_url, tmp_path):
    nodes = [installation.start(old=True), installation.start(old=True)]
    with steady_load(broker_url, tmp_path) as load:

        def replace(position, *, old):
            assert nodes[position].stop() == 0
            nodes[position] = installation.start(old=old)
            await_even_shares(*nodes)
            change_every_shard(load.client)
            load.assert_unharmed()

        replace(0, old=False)
        replace(1, old=False)
        program = [sys.executable, "-c", OLD_PROGRAM, broker_url, NAMES[0]]
        printed = subprocess.check_output(program, env=first_release.environment(), text=True)
        assert printed == f"{len(NAMES) + 1} succeeded\n"
        replace(0, old=True)
        replace(1, old=True)
    assert [fault for node in installation.nodes for fault in node.faults()] == []


def test_a_feature_waits_for_the_last_old_node_and_then_keeps_old_nodes_out(installation, broker_url):
    old, new = installation.start(old=True, lease="3s"), installation.start(old=False)
    refusals, listings = set(), set()

    def has_heard_from_both_gateways():
        with pytest.raises(Invalid) as refused:
            client.put_schedule("nightly", EACH)
        refusals.add(str(refused.value))
        return len(refusals) == 2

    def has_listed_through_both_gateways():
        listings.add(dueline("shards", "--broker", broker_url).stdout.split("\n\n")[1])
        return len(listings) == 2

    def is_accepted():
        with contextlib.suppress(Invalid):
            return client.put_schedule("nightly", EACH)

    with Client(broker_url) as client:
        until(has_heard_from_both_gateways)
        assert sorted(refusals) == [
            f'nightly: catchup = "each": needs feature level 2 on every node, but "{name_of(old)}" has '
            "level 1; finish the upgrade first",
            'nightly: catchup: "each" is unknown; expected one of all, latest',
        ]
        until(has_listed_through_both_gateways)
        from_old, from_new = sorted(listings)
        assert from_old.startswith("A node of feature level 1 answered")
        rows = [line.split() for line in from_new.splitlines()]
        assert [name_of(old), "1"] in rows and [name_of(new), str(LEVEL)] in rows
        assert from_new.endswith("The store takes nodes of level 1 and above.\n")
        assert "Feature level 1" in new.get("/shards")[1]
        assert client.list_schedules().items == []

        # A frozen node is past the check at its start, and has no lease to refuse the feature with.
        old.send_signal(signal.SIGSTOP)
        until(is_accepted)
        old.send_signal(signal.SIGCONT)
        assert old.process.wait(60) == 1
        assert 'level 2, because catchup = "each" has been used' in old.log_text()

        assert "needs code that knows version 2" in installation.refusal_of_old_node()
        cluster = json.loads(dueline("shards", "--broker", broker_url, "--json").stdout)
        assert (cluster["required_level"], cluster["required_by"]) == (2, 'catchup = "each"')
        assert cluster["nodes"] == [{"name": name_of(new), "level": LEVEL}]
        assert client.describe("nightly").definition == EACH
    assert new.faults() == []


@pytest.mark.parametrize("installation", ["sqlite"], indirect=True)
def test_a_single_node_can_be_rolled_back_until_a_feature_is_used(installation, broker_url):
    with Client(broker_url) as client:
        new = installation.start(old=False)
        client.put_schedule("plain", {"every": "1s", "protocol": "send"})
        assert new.stop() == 0

        old, since = installation.start(old=True), time.time()
        until(lambda: client.list_runs(state="sent", since=since).items, what="the old node to fire")
        assert old.stop() == 0

        new = installation.start(old=False)
        client.put_schedule("nightly", EACH)
        assert new.stop() == 0
    assert "needs code that knows version 2" in installation.refusal_of_old_node()
