"""A RabbitMQ and a folder that last for one benchmark."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ
from dueline.node.dev.rabbitmq_installation import INSTALL_ADVICE, find_rabbitmq


@contextlib.contextmanager
def private_broker() -> Iterator[tuple[str, Path]]:
    """Gives the broker's URL, and a folder for the store. TMPDIR chooses the disk that both sync to."""
    installation = find_rabbitmq()
    if installation is None:
        raise SystemExit(f"Benchmarks need RabbitMQ, and none is installed.\n{INSTALL_ADVICE}")
    with (
        tempfile.TemporaryDirectory(prefix="dueline-benchmark-") as directory,
        PrivateRabbitMQ(installation, Path(directory, "rabbitmq")) as rabbitmq,
    ):
        yield rabbitmq.url, Path(directory)
