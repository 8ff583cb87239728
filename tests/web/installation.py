"""An installation as in production: a node on PostgreSQL, behind a proxy that ends TLS, with a worker."""

import contextlib
import queue
import ssl
import subprocess
from collections import defaultdict
from typing import NamedTuple

from dueline.sdk import Worker
from tests.sdk.helpers import serving
from tests.support.node import NodeProcess
from tests.support.tcp_proxy import TcpProxy
from tests.web.helpers import TOKEN


class Installation(NamedTuple):
    http: str
    broker_url: str
    node: NodeProcess
    way_to_broker: TcpProxy
    endings: dict[str, queue.SimpleQueue]

    def end_runs(self, namespace, count=1, error=None):
        """Lets that many runs of the task `held` end, now or as they come."""
        for _ in range(count):
            self.endings[namespace].put(error)


@contextlib.contextmanager
def installed(broker_url, store_url, folder):
    worker, endings = Worker(broker_url, concurrency=40), defaultdict(queue.SimpleQueue)

    @worker.task
    def held(ctx):
        while True:
            ctx.sleep(0)
            with contextlib.suppress(queue.Empty):
                if error := endings[ctx.namespace].get(timeout=0.1):
                    raise RuntimeError(error)
                return

    flags = ("--shards", "2", "--token", TOKEN)
    with (
        TcpProxy(broker_url) as way_to_broker,
        NodeProcess(way_to_broker.url, folder, *flags, store=store_url) as node,
        TcpProxy(node.http, _tls_context(folder)) as front,
        serving(worker),
    ):
        yield Installation(front.url, broker_url, node, way_to_broker, endings)


def _tls_context(folder):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout tls.key -out tls.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.pem", folder / "tls.key")
    return context
