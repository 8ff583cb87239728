"""An installation as in production: a node on PostgreSQL, behind a proxy that ends TLS, with a worker."""

import contextlib
import logging
import queue
import signal
import ssl
import subprocess
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from dueline.sdk import Worker
from tests.sdk.helpers import serving
from tests.support.node import NodeProcess
from tests.support.tcp_proxy import TcpProxy
from tests.web.helpers import TOKEN
from tests.web.in_browser.browser import HOSTILE
from tests.web.in_browser.pipeline_history import write_pipeline_history

# The signal swaps a page's wait for the broker between the real one and a short one.
_WITH_A_SWITCH = """
import itertools, signal
from dueline.cli.__main__ import main
from dueline.web import site
waits = itertools.cycle([0.5, site._CLIENT_TIMEOUT_SECONDS])
signal.signal(signal.SIGUSR1, lambda *_: setattr(site, "_CLIENT_TIMEOUT_SECONDS", next(waits)))
main()
"""


class _Node(NodeProcess):
    program = ("-c", _WITH_A_SWITCH)


class Installation(NamedTuple):
    """`work` fails if its step is in `broken`. `talk` logs its `lines`, until None or an error."""

    http: str
    broker_url: str
    node: NodeProcess
    way_to_broker: TcpProxy
    last_night: datetime
    broken: set[tuple[str, str]]
    # These are by namespace.
    worked: dict[str, list[str]]
    lines: dict[str, queue.SimpleQueue]

    def end_runs(self, namespace, count=1, error=None):
        """Lets that many runs of the task `talk` end, now or as they come."""
        for _ in range(count):
            self.lines[namespace].put(error and RuntimeError(error))

    @contextlib.contextmanager
    def broker_frozen(self):
        """Meanwhile the node's pages give up on the broker soon."""
        self.node.send_signal(signal.SIGUSR1)
        try:
            with self.way_to_broker.frozen():
                yield
        finally:
            self.node.send_signal(signal.SIGUSR1)


@contextlib.contextmanager
def installed(broker_url, store_url, folder):
    """The default namespace holds a pipeline's history."""
    last_night = write_pipeline_history(folder, store_url)
    broken, worked, lines = set(), defaultdict(list), defaultdict(queue.SimpleQueue)
    worker = Worker(broker_url, concurrency=40)

    @worker.task
    def work(ctx):
        worked[ctx.namespace].append(ctx.step_name or ctx.schedule)
        if (ctx.namespace, ctx.step_name) in broken:
            raise RuntimeError(HOSTILE)

    @worker.task
    def talk(ctx):
        while True:
            ctx.sleep(0)
            with contextlib.suppress(queue.Empty):
                line = lines[ctx.namespace].get(timeout=0.1)
                if line is None:
                    return
                if isinstance(line, Exception):
                    raise line
                logging.getLogger("job").warning(line)

    flags = ("--shards", "2", "--token", TOKEN)
    with (
        TcpProxy(broker_url) as way_to_broker,
        _Node(way_to_broker.url, folder, *flags, store=store_url) as node,
        TcpProxy(node.http, _tls_context(folder)) as front,
        serving(worker),
    ):
        yield Installation(front.url, broker_url, node, way_to_broker, last_night, broken, worked, lines)


def _tls_context(folder):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout tls.key -out tls.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.pem", folder / "tls.key")
    return context
