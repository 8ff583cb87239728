"""Clients and workers for Python programs. `dueline.sdk.testing` runs a task without a broker."""

from ..broker.transport import BrokerError
from ..messages.diagnoses import Diagnosis, Explanation, Finding
from ..messages.history import HistoryEntry
from ..messages.identities import Grant, Grants
from ..messages.logs import LogPage, LogPart
from ..messages.pools import PoolEntry, PoolRecord
from ..messages.repairs import PlannedRun, RerunResult, SkipResult
from ..messages.replies import (
    BackfillResult,
    Cluster,
    Description,
    Page,
    RelatedSchedule,
    RunRecord,
    ScheduleSummary,
    StepRecord,
)
from ..messages.starts import MissingUpstream
from ..messages.violations import ComplianceReport, Violation
from ..messages.windows import WindowStatus
from .client.async_client import AsyncClient
from .client.blocking_client import Client
from .context import Cancelled, Context, TaskFailed
from .errors import Conflict, Denied, DuelineError, Invalid, NotFound, TooLarge, Unavailable
from .worker.worker import Worker

__all__ = [
    "AsyncClient",
    "BackfillResult",
    "BrokerError",
    "Cancelled",
    "Client",
    "Cluster",
    "ComplianceReport",
    "Conflict",
    "Context",
    "Denied",
    "Description",
    "Diagnosis",
    "DuelineError",
    "Explanation",
    "Finding",
    "Grant",
    "Grants",
    "HistoryEntry",
    "Invalid",
    "LogPage",
    "LogPart",
    "MissingUpstream",
    "NotFound",
    "Page",
    "PlannedRun",
    "PoolEntry",
    "PoolRecord",
    "RelatedSchedule",
    "RerunResult",
    "RunRecord",
    "ScheduleSummary",
    "SkipResult",
    "StepRecord",
    "TaskFailed",
    "TooLarge",
    "Unavailable",
    "Violation",
    "WindowStatus",
    "Worker",
]
