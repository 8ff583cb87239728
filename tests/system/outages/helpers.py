"""Outages that last as long as a `with` block."""

import contextlib
import signal

import pytest

from tests.support.waiting import until

# On a busy machine, one test may wait for RabbitMQ to boot twice.
SHARES_THE_SITE = [pytest.mark.xdist_group("outages"), pytest.mark.timeout(300)]


@contextlib.contextmanager
def frozen(server):
    server.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def killed(server):
    server.kill()
    try:
        yield
    finally:
        server.start()


def await_no_shards(node):
    until(lambda: node.metric("dueline_shards_owned") == 0, what="the node to let go of its shards")
