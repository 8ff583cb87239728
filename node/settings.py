"""What an operator can set about a node."""

import os
import socket
import uuid

from msgspec import Struct, field

from ..actors.invoker.backlog_sync import DEFAULT_SYNC_SECONDS
from ..actors.janitor import RetentionPolicy
from ..actors.log_writer import LogPolicy
from ..rules.cluster.clocks import TOLERANCE_SECONDS
from ..store.opening import DEFAULT_LEASE_SECONDS

DEFAULT_HTTP = "127.0.0.1:9470"
MIN_LEASE_SECONDS = 2.0
# The ledger is what keeps an `at` of the last hour from firing twice.
MIN_RETENTION_SECONDS = 3_600.0


def _new_name() -> str:
    """Returns a name that is never the same twice, and short enough for PostgreSQL's application_name."""
    host = socket.gethostname().encode("ascii", "ignore").decode()[:36]
    return f"{host}:{os.getpid()}:{uuid.uuid4().hex[:6]}"


class Settings(Struct, frozen=True, kw_only=True):
    name: str = field(default_factory=_new_name)
    lease_seconds: float = DEFAULT_LEASE_SECONDS
    max_skew_seconds: float = TOLERANCE_SECONDS
    metadata_sync_seconds: float = DEFAULT_SYNC_SECONDS
    retention: RetentionPolicy = RetentionPolicy()
    logs: LogPolicy = LogPolicy()
    # False for the in-process transport, whose queues are gone after a restart.
    broker_is_durable: bool = True

    @property
    def heartbeat_seconds(self) -> int:
        """Returns the interval. RabbitMQ drops a frozen node after two or three, so within the lease."""
        return max(1, int(self.lease_seconds / 4))
