import contextlib
import uuid

import pytest

from dueline.sdk import Client
from tests.support.node import NodeProcess
from tests.web.helpers import TOKEN
from tests.web.history import write_history


@pytest.fixture(autouse=True)
def _own_folder_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("BROKER", "SERVER", "TOKEN", "STATE", "NAMESPACE"):
        monkeypatch.delenv(f"DUELINE_{name}", raising=False)


@pytest.fixture(scope="package")
def node(rabbitmq, tmp_path_factory):
    """The default namespace holds a history. It logs all that it can, so a leaked token would show."""
    folder = tmp_path_factory.mktemp("node")
    with rabbitmq.virtual_host() as url, contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DUELINE_LOG_LEVEL", "debug")
            process = stack.enter_context(
                NodeProcess(url, folder, "--token", TOKEN, store=write_history(folder))
            )
        yield process
        assert TOKEN not in process.log_text()
        assert process.faults() == []


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def client(node, namespace):
    """Over AMQP, to check what HTTP has done."""
    with Client(node.url, namespace=namespace) as client:
        yield client
