"""Runs statements on a SQLite file, which one node holds by a lock."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import TypeVar

from ..database import Parameters, Row, StoreError, StoreRefusal
from ..statements import fill, statements

Item = TypeVar("Item")

# It brought UPDATE … FROM. The one before it raised the limit on a statement's parameters from 999.
_OLDEST_VERSION = (3, 33, 0)
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this changes nothing.
    "fullfsync = ON",
    "cache_size = -32000",
    "temp_store = MEMORY",
    "journal_size_limit = 67108864",
)
_BUSY_TIMEOUT_SECONDS = 10
# SQLite gives up the GIL for each statement, so many rows in one statement run beside the other threads.
# A few fixed sizes, so that the statements stay prepared.
_ROWS_A_STATEMENT = (256, 64, 32, 16, 8, 4, 2, 1)

# Before it binds a blob or a null, the module looks for ways to adapt it, which takes several times as long
# as the binding. These hold for the whole process, but change no value, and end that search at once.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(type(None), lambda _: None)


class SqliteDatabase:
    dialect = "sqlite"
    is_exclusive = True

    def __init__(self, path: Path, checkpoint_pages: int = 8_000) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            oldest = ".".join(map(str, _OLDEST_VERSION))
            raise StoreRefusal(
                f"SQLite store {path}: expected SQLite {oldest} or newer, but this Python has "
                f"{sqlite3.sqlite_version}; use a Python built with a newer one, or PostgreSQL"
            )
        self._path = path
        self._pragmas = (*_PRAGMAS, f"wal_autocheckpoint = {checkpoint_pages}")
        self._local = threading.local()
        # SQLite's own wait for the write lock polls, and so adds delay.
        self._write_lock = threading.Lock()
        self._lock_file = _lock(path)

    def rows(self, name: str, parameters: Parameters = (), **parts: str) -> list[Row]:
        with self._connected() as connection:
            return connection.execute(_sql(name, **parts), parameters).fetchall()

    def rows_for_each(self, name: str, parameters: Sequence[Parameters]) -> list[Row]:
        if not parameters:
            return []
        statement = _sql(name)
        with self._connected() as connection:
            return [row for each in parameters for row in connection.execute(statement, each)]

    def rows_for_keys(self, name: str, keys: Sequence[object]) -> list[Row]:
        found, most = [], _ROWS_A_STATEMENT[0]
        for first in range(0, len(keys), most):
            batch = keys[first : first + most]
            # A null matches nothing, and one statement gives up the GIL less often than several.
            size = 1 << (len(batch) - 1).bit_length()
            found += self.rows(name, [*batch, *repeat(None, size - len(batch))], keys=_placeholders(size))
        return found

    def write_rows(self, name: str, rows: Sequence[Parameters], **parts: str) -> None:
        with self._connected() as connection:
            for batch in _batches(rows):
                statement = _sql(name, rows=_row_placeholders(len(batch[0]), len(batch)), **parts)
                connection.execute(statement, list(chain.from_iterable(batch)))

    def remove_rows(self, name: str, parameters: Sequence[Parameters]) -> None:
        with self._connected() as connection:
            connection.executemany(_sql(name, using=""), parameters)

    def run_script(self, script: str) -> None:
        # Not `executescript`, which would commit the open transaction first.
        with self._connected() as connection:
            for statement in script.split(";\n"):
                connection.execute(statement)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._write_lock, self._transaction("BEGIN IMMEDIATE"):
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._transaction("BEGIN"):
            yield

    def close(self) -> None:
        # Each thread's connection closes when its last reference goes.
        self._local = threading.local()
        if self._lock_file >= 0:
            os.close(self._lock_file)
            self._lock_file = -1

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._connected() as connection:
            connection.execute(begin)
            try:
                yield
                connection.commit()
            finally:
                connection.rollback()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
            if connection is None:
                connection = sqlite3.connect(
                    self._path,
                    _BUSY_TIMEOUT_SECONDS,
                    isolation_level=None,
                    check_same_thread=False,
                    cached_statements=256,
                )
                for pragma in self._pragmas:
                    connection.execute(f"PRAGMA {pragma}")
                self._local.connection = connection
            yield connection
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # a fault of ours, which waiting will not mend
        except sqlite3.DatabaseError as error:
            raise StoreError(f"SQLite store {self._path}: {error}") from error


@lru_cache(maxsize=512)
def _sql(name: str, **parts: str) -> str:
    return fill(statements("sqlite")[name], repeat("?"), **parts)


@cache
def _placeholders(count: int) -> str:
    return ", ".join("?" * count)


@cache
def _row_placeholders(width: int, count: int) -> str:
    return ", ".join([f"({_placeholders(width)})"] * count)


def _batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    done = 0
    for size in _ROWS_A_STATEMENT:
        while len(items) - done >= size:
            yield items[done : done + size]
            done += size


def _lock(path: Path) -> int:
    """Locks the store against other processes, and returns the descriptor that holds the lock."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(f"{path.resolve()}.lock", os.O_RDWR | os.O_CREAT, 0o644)
    except OSError as error:
        raise StoreRefusal(f"SQLite store {path}: {error.strerror}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        holder = os.read(descriptor, 20).decode(errors="replace")
        os.close(descriptor)
        raise StoreRefusal(
            f"SQLite store {path} is in use by another node (process {holder}); SQLite serves one node"
        ) from None
    os.ftruncate(descriptor, 0)
    os.write(descriptor, str(os.getpid()).encode())
    return descriptor
