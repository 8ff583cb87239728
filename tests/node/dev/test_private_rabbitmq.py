"""A boot takes seconds, so each test here gets the most out of its node."""

import asyncio
import contextlib
import ipaddress
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import BrokerError, acknowledge
from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ
from dueline.node.dev.rabbitmq_config import RabbitMQConfig
from tests.broker.helpers import Inbox, await_depth, connected, eventually, outcomes, send, to
from tests.support.fragile_broker import FragileBroker
from tests.support.rabbitmq import require_installation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks for processes and sockets in /proc")

OWNER = """
import signal, sys
from pathlib import Path
from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ
from dueline.node.dev.rabbitmq_installation import find_rabbitmq

# A shell's `&` starts a program with SIGINT ignored, and its children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
with PrivateRabbitMQ(find_rabbitmq(), Path(sys.argv[1]), management=True) as node:
    print(node.url, flush=True)
    signal.pause()
"""


def processes(directory):
    """The names, by id, of the processes that run in a node's directory or below it."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(directory):
                found[int(process.name)] = (process / "comm").read_text().strip()
    return found


def listening_addresses(pids):
    sockets = set()
    for descriptor in (path for pid in pids for path in Path(f"/proc/{pid}/fd").glob("*")):
        with contextlib.suppress(OSError):
            sockets.add(os.readlink(descriptor))
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    for row in rows:
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
            words = bytes.fromhex(row[1].partition(":")[0])
            yield ipaddress.ip_address(b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4)))


@contextlib.contextmanager
def owner_of(directory):
    require_installation()
    command = [sys.executable, "-c", OWNER, directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as owner:
        try:
            yield owner
        finally:
            owner.kill()


async def test_a_node_is_private_goes_with_its_killed_owner_and_comes_back_with_its_data(tmp_path):
    directory = tmp_path / "a node"
    node = PrivateRabbitMQ(require_installation(), directory)
    with owner_of(directory) as owner:
        url = owner.stdout.readline().strip()
        first = processes(directory)
        assert {"beam.smp", "epmd", "erl_child_setup"} <= set(first.values())
        assert owner.pid not in map(os.getpgid, first)
        addresses = list(listening_addresses(first))
        assert len(addresses) >= 4
        assert all(address.is_loopback for address in addresses)
        with pytest.raises(BrokerError, match="already running"):
            node.start()
        async with connected(AmqpTransport(url), "q") as session:
            await send(session, "q", b"kept")

    with node:
        assert not first.keys() & processes(directory).keys()
        assert (node.url, node.management_url) == (url, None)
        async with connected(AmqpTransport(node.url)) as session:
            assert await (await Inbox.of(session, "q")).bodies(1) == [b"kept"]
    assert processes(directory) == {}


async def test_a_memory_alarm_blocks_only_publishing_and_a_stop_ends_the_session(tmp_path):
    with FragileBroker(tmp_path) as node:
        async with connected(AmqpTransport(node.url), "q", "held up") as session:
            await send(session, "q", b"first", b"second")
            inbox = await Inbox.of(session, "q", prefetch=1)
            node.ctl("set_vm_memory_high_watermark", "absolute", "1")

            async def is_blocked():
                return await outcomes(session, to("held up", b""), timeout_seconds=0.2) == ["unknown"]

            await eventually(is_blocked)
            acknowledge(await inbox.take(1))
            assert await inbox.bodies(1) == [b"second"]
            await await_depth(session, "q", ready=0, consumers=1)
            node.ctl("set_vm_memory_high_watermark", "0.6")
            await send(session, "q", b"unblocked")

            await asyncio.to_thread(node.stop)
            assert "lost the connection" in await session.ended()
    assert processes(tmp_path) == {}
    with pytest.raises(BrokerError, match="not running"):
        node.ctl("status")


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
async def test_an_interrupted_start_leaves_nothing(tmp_path, interruption):
    async def is_booting():
        return "erl_child_setup" in processes(tmp_path).values()

    async def is_gone():
        return not processes(tmp_path)

    with owner_of(tmp_path) as owner:
        await eventually(is_booting)
        os.killpg(owner.pid, interruption)
        owner.wait()
        if interruption == signal.SIGKILL:
            await eventually(is_gone)
        assert processes(tmp_path) == {}
        assert owner.stdout.read() == ""


def test_a_failed_start_gives_the_cause(tmp_path):
    (tmp_path / "advanced.config").write_text("not erlang")
    with pytest.raises(BrokerError, match=r"(?s)did not start.*advanced\.config"):
        PrivateRabbitMQ(require_installation(), tmp_path).start()
    assert processes(tmp_path) == {}


def test_only_a_port_that_was_taken_meanwhile_changes(tmp_path):
    files = RabbitMQConfig(tmp_path)
    files.record_start(before := files.choose_ports())
    with socket.create_server(("127.0.0.1", before.amqp)):
        after = files.choose_ports()
    assert after.amqp != before.amqp
    assert after[1:] == before[1:]
