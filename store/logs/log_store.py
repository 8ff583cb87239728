"""Reads and writes logs. It shares no table, lock or transaction with the ledger."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from ...messages.logs import LogChunk
from ...rules.logs.model import Log, Segment
from ...rules.logs.writing import add_chunks
from ..database import Database, StoreError
from ..migrations import for_dialect
from ..statements import statements

# Each has a limit of its own, so a sender whose `start_time` keeps changing must be stopped somewhere.
MAX_EXECUTIONS = 20

# What a row takes beside its text, roughly, with its indexes.
_SEGMENT_ROW_BYTES = 64
_LOG_ROW_BYTES = 512
_MAX_TRIES = 10_000
_SEGMENTS_A_PAGE = 2_000
_LOGS_A_PRUNING = 200
_BYTES_A_PRUNING = 16 * 1024 * 1024
_AVOIDED_SECONDS = 60.0

_unpack = msgspec.msgpack.Decoder(Log).decode


class Execution(NamedTuple):
    """Identifies a log by what its chunks say."""

    run_id: str
    try_number: int
    start_time: float | None
    # Set if they name a watched job, and not its run.
    watched_as: str | None = None


class Appended(NamedTuple):
    # Chunks of a try with too many gaps or executions.
    dropped: int
    total_bytes: int


class WriteOutage(NamedTuple):
    since: float
    error: str


class LogStore:
    """Opens its database at first use, so that a node starts and fires without it. Threads may share it."""

    def __init__(self, open_database: Callable[[], Database]) -> None:
        self._open_database = open_database
        self._database: Database | None = None
        self._has_tables = False
        self._opening = threading.Lock()
        self._failure_time = -math.inf
        # The log writer keeps this current, so that `doctor` need not wait for a database that is down.
        self.outage: WriteOutage | None = None

    def append(
        self, chunks: Mapping[Execution, Sequence[LogChunk]], limit_bytes: int, now: float
    ) -> Appended:
        """Stores chunks in one transaction, and removes what they push over a try's limit."""
        with self._writing() as (database, last_id, total_bytes):
            tries = dict.fromkeys(execution[:2] for execution in chunks)
            logs: dict[tuple[str, int], list[Log]] = {each: [] for each in tries}
            for (record,) in database.rows_for_each("logs_of_try", list(tries)):
                stored = _unpack(record)
                logs[stored.run_id, stored.try_number].append(stored)
            log_rows, segment_rows = {}, []
            new_count = growth = dropped = 0
            for (run_id, try_number, start_time, watched_as), its_chunks in chunks.items():
                others = logs[run_id, try_number]
                log = next((each for each in others if each.start_time == start_time), None)
                if log is None and len(others) >= MAX_EXECUTIONS:
                    dropped += len(its_chunks)
                    continue
                if log is None:
                    new_count += 1
                    log = Log(last_id + new_count, run_id, try_number, start_time, limit_bytes // 2)
                    others.append(log)
                bytes_before, cut_before = log.stored_bytes, log.cut
                segments, its_dropped = add_chunks(log, its_chunks, now)
                log.stored_bytes = (bytes_before or _LOG_ROW_BYTES) + sum(
                    len(each.data) + _SEGMENT_ROW_BYTES for each in segments
                )
                if bytes_before and log.cut != cut_before:
                    log.stored_bytes -= _remove_cut_segments(database, log)
                growth += log.stored_bytes - bytes_before
                dropped += its_dropped
                segment_rows += [(log.id, each.end, len(each.data), now, each.data) for each in segments]
                log_rows[log.id] = (log.id, run_id, try_number, watched_as, now, msgspec.msgpack.encode(log))
            database.write_rows("put_logs", list(log_rows.values()))
            database.write_rows("add_log_segments", segment_rows)
            database.rows("add_to_log_totals", (new_count, growth))
        return Appended(dropped, total_bytes + growth)

    def prune(self, before: float, space_bytes: int) -> tuple[list[Log], int]:
        """Removes a batch of the oldest logs: those last written before a time, and more if space is short.

        Returns them, and the size of all that is left.
        """
        with self._writing() as (database, _, total_bytes):
            removed, freed = [], 0
            latest = math.inf if total_bytes > space_bytes else before
            for (record,) in database.rows("oldest_logs", (latest, _LOGS_A_PRUNING)):
                log = _unpack(record)
                may_stay = log.updated_time >= before and total_bytes - freed <= space_bytes
                if may_stay or freed >= _BYTES_A_PRUNING:
                    break
                removed.append(log)
                freed += log.stored_bytes
            for statement in ("remove_log_segments", "remove_logs"):
                database.remove_rows(statement, [(log.id,) for log in removed])
            database.rows("add_to_log_totals", (0, -freed))
        return removed, total_bytes - freed

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Makes the reads inside it see one state."""
        with self._opened() as database, database.reading():
            yield

    def tries(self, run_id: str) -> list[int]:
        """Returns the numbers of the run's tries that have a log, in order."""
        with self._opened() as database:
            return [number for (number,) in database.rows("logged_tries", (run_id, _MAX_TRIES))]

    def has_log(self, run_id: str) -> bool:
        """Says whether a run is known to have a log. It does not ask a database that has just failed."""
        try:
            return time.monotonic() > self._failure_time + _AVOIDED_SECONDS and bool(self.tries(run_id))
        except StoreError:
            return False

    def of_try(self, run_id: str, try_number: int) -> list[Log]:
        """Returns a log for each execution of a try, in the order of their arrival."""
        with self._opened() as database:
            return [_unpack(record) for (record,) in database.rows("logs_of_try", (run_id, try_number))]

    def watched_run(self, watched_as: str) -> str | None:
        """Returns the run that earlier chunks of a watched job were taken for."""
        with self._opened() as database:
            return next((run_id for (run_id,) in database.rows("watched_run", (watched_as,))), None)

    def segments(self, log: Log, offset: int, wanted_bytes: int) -> tuple[list[Segment], bool]:
        """Returns whole segments from an offset on, until they hold enough, and whether they are the last."""
        with self._opened() as database:
            sizes = database.rows("log_segment_sizes", (log.id, offset, _SEGMENTS_A_PAGE))
            end = offset
            for end, size in sizes:
                wanted_bytes -= min(size, end - offset)
                if wanted_bytes <= 0:
                    break
            rows = database.rows("log_segments", (log.id, offset, end))
        return [Segment(*row) for row in rows], len(rows) == len(sizes) < _SEGMENTS_A_PAGE

    def close(self) -> None:
        if self._database is not None:
            self._database.close()

    @contextmanager
    def _writing(self) -> Iterator[tuple[Database, int, int]]:
        """Locks out other writers of logs. Gives the database, the last log's id and the size of all."""
        with self._opened() as database, database.writing():
            database.rows("add_to_log_totals", (0, 0))
            ((last_id, total_bytes),) = database.rows("log_totals")
            yield database, last_id, total_bytes

    @contextmanager
    def _opened(self) -> Iterator[Database]:
        try:
            with self._opening:
                database = self._database = self._database or self._open_database()
                if not self._has_tables:
                    _create_tables(database)
                    self._has_tables = True
            yield database
        except StoreError:
            self._failure_time = time.monotonic()
            raise
        self._failure_time = -math.inf


def _create_tables(database: Database) -> None:
    """Creates what is missing. A backup without logs has the tables, but not the row of totals."""
    with database.writing():
        database.rows("lock_schema")
        database.rows("create_log_totals")
        if not database.rows("log_totals"):
            script = statements(database.dialect)["create_log_tables"]
            database.run_script(for_dialect(script, database.dialect))


def _remove_cut_segments(database: Database, log: Log) -> int:
    """Removes the segments that lie wholly within the cut, and returns the space that they took."""
    within = (log.id, log.cut.start, log.cut.stop, log.cut.start)
    ((count, size),) = database.rows("measure_log_segments", within)
    database.rows("cut_log_segments", within)
    return int(size + count * _SEGMENT_ROW_BYTES)
