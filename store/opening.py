"""Opens the store that a URL names."""

from collections.abc import Callable
from pathlib import Path

import structlog
import tenacity

from ..messages.errors import Refusal
from .database import Database, StoreError, StoreRefusal
from .drivers.sqlite import SqliteDatabase
from .logs.log_store import LogStore
from .store import Store

log = structlog.get_logger()

DEFAULT_LEASE_SECONDS = 10.0

_SQLITE_PREFIX = "sqlite:///"
_PATIENCE_SECONDS = 60
# A checkpoint of logs is kept short, since the ledger's next fsync may wait for the same disk.
_LOG_CHECKPOINT_PAGES = 500


def open_store(
    url: str,
    shard_count: int | None = None,
    node_name: str = "",
    lease_seconds: float = DEFAULT_LEASE_SECONDS,
    *,
    patient: bool = False,
    on_wait: Callable[[str], None] = lambda error: None,
    log_url: str | None = None,
) -> Store:
    """Opens or creates a store. Only a new one takes `shard_count`; `patient` waits for a server to start."""
    logs = _log_store(url, log_url, node_name, lease_seconds)

    def note_wait(state: tenacity.RetryCallState) -> None:
        error = str(state.outcome and state.outcome.exception())
        log.warning("store_unavailable", error=error)
        on_wait(error)

    database = open_database(url, node_name, lease_seconds)
    waits = patient and not database.is_exclusive
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda e: isinstance(e, StoreError) and not isinstance(e, StoreRefusal)
        ),
        stop=tenacity.stop_after_delay(_PATIENCE_SECONDS if waits else 0),
        wait=tenacity.wait_exponential(0.5, max=4),
        before_sleep=note_wait,
        reraise=True,
    )
    try:
        return retrying(Store, database, shard_count, logs)
    except BaseException:
        database.close()
        raise


def _log_store(url: str, log_url: str | None, node_name: str, lease_seconds: float) -> LogStore:
    """Returns the store of logs. By default it is a file beside SQLite's, or in PostgreSQL's database."""
    ledger_path, path = sqlite_path(url), sqlite_path(log_url or "")
    if ledger_path and not log_url:
        path = ledger_path.with_stem(f"{ledger_path.stem}-logs")
    if path is None:
        try:
            database = open_database(log_url or url, node_name, lease_seconds)
        except Refusal as refusal:
            raise (Refusal(f"log {refusal}") if log_url else refusal) from None
        return LogStore(lambda: database)
    if ledger_path is None:
        raise Refusal("log store: expected postgresql://… like the store, since all its nodes must read it")
    if path.resolve() == ledger_path.resolve():
        raise Refusal("log store: expected a file other than the store's, whose commits logs would hold up")
    return LogStore(lambda: SqliteDatabase(path, _LOG_CHECKPOINT_PAGES))


def sqlite_path(url: str) -> Path | None:
    is_file = url.startswith(_SQLITE_PREFIX) and url.removeprefix(_SQLITE_PREFIX) not in ("", ":memory:")
    return Path(url.removeprefix(_SQLITE_PREFIX)).expanduser() if is_file else None


def open_database(url: str, node_name: str = "", lease_seconds: float = DEFAULT_LEASE_SECONDS) -> Database:
    if path := sqlite_path(url):
        return SqliteDatabase(path)
    if not url.startswith(("postgresql://", "postgres://")):
        raise Refusal("store: expected sqlite:///PATH (four slashes for an absolute path) or postgresql://…")
    try:
        from .drivers.postgres import PostgresDatabase
    except ImportError:
        raise Refusal(
            "store: PostgreSQL needs the extra: pip install '.[postgres]' in Dueline's checkout"
        ) from None
    return PostgresDatabase(url, node_name, lease_seconds)
