"""The RabbitMQ that a test run shares, and its management API."""

import base64
import contextlib
import fcntl
import json
import os
import urllib.request
import uuid
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from dueline.broker.transport import BrokerError
from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ
from dueline.node.dev.rabbitmq_installation import INSTALL_ADVICE, find_rabbitmq


class RabbitMQ:
    """A running node. Tests share it, so each keeps to a virtual host of its own."""

    def __init__(self, url, management_url):
        self.url = url
        self.management_url = management_url
        parts = urlsplit(url)
        self.user = unquote(parts.username)
        self._credentials = base64.b64encode(f"{self.user}:{unquote(parts.password)}".encode()).decode()
        # No proxy of the environment should see loopback traffic.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def api(self, method, *path, body=None):
        """For example, `api("DELETE", "queues", virtual_host, name)`. Returns the JSON answer, if any."""
        request = urllib.request.Request(
            "/".join([self.management_url.rstrip("/"), "api", *(quote(part, safe="") for part in path)]),
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Basic {self._credentials}", "Content-Type": "application/json"},
        )
        with self._opener.open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def permit(self, user, virtual_host, configure=".*", write=".*", read=".*"):
        permissions = {"configure": configure, "write": write, "read": read}
        self.api("PUT", "permissions", virtual_host, user, body=permissions)

    @contextlib.contextmanager
    def virtual_host(self):
        """Gives the URL of a fresh virtual host."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.api("PUT", "vhosts", name, body={})
        try:
            self.permit(self.user, name)
            yield urlsplit(self.url)._replace(path=f"/{name}").geturl()
        finally:
            self.api("DELETE", "vhosts", name)


def virtual_host_of(url):
    return unquote(urlsplit(url).path[1:])


def require_installation():
    if installation := find_rabbitmq():
        return installation
    raise BrokerError(f"These tests need RabbitMQ, and none is installed.\n{INSTALL_ADVICE}")


@contextlib.contextmanager
def shared_rabbitmq(directory: Path):
    """One node for all the processes that pass this directory.

    The first starts it, and stops it once the others have finished with it.
    """
    if (url := os.environ.get("DUELINE_TEST_BROKER_URL")) and (
        management_url := os.environ.get("DUELINE_TEST_MANAGEMENT_URL")
    ):
        yield RabbitMQ(url, management_url)
        return

    directory.mkdir(exist_ok=True)
    urls = directory / "urls.json"
    with contextlib.ExitStack() as stack:
        turn, users = (stack.enter_context((directory / name).open("a")) for name in ("turn", "users"))
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not urls.exists():
            node = PrivateRabbitMQ(require_installation(), directory / "node", management=True)
            stack.enter_context(node)
            urls.write_text(json.dumps([node.url, node.management_url]))
            # On the way out, last first: wait for the other users, and keep newcomers waiting meanwhile.
            stack.callback(urls.unlink)
            stack.callback(fcntl.flock, users, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, turn, fcntl.LOCK_EX)
        fcntl.flock(users, fcntl.LOCK_SH)
        fcntl.flock(turn, fcntl.LOCK_UN)
        yield RabbitMQ(*json.loads(urls.read_text()))
