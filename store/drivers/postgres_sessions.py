"""Keeps a PostgreSQL connection for each thread, and replaces one that breaks, hangs or cannot write."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

from ..database import Parameters, Row, StoreRefusal
from ..statements import statements

Result = TypeVar("Result")

# After this long without a byte, the server is asked on another connection whether it is still at work.
_SILENCE_SECONDS = 3.0
# How long to go on waiting while the server cannot be asked either.
_UNEXPLAINED_SECONDS = 15.0
# SQL_ASCII stores whatever bytes it is given.
_ENCODINGS = ("UTF8", "SQL_ASCII")


class _Connection(psycopg.Connection[Row]):
    """A connection that notices silence. Keep-alives do not, since a proxy answers them itself."""

    # Takes the seconds since the server was last known to be at work. Raises, or says whether it is.
    on_silence: Callable[[float], bool]

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """Passes an exchange through, and times its silences. psycopg resumes it ten times a second."""
        heard_time = asked_time = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready:
                    heard_time = asked_time = time.monotonic()
                elif time.monotonic() > asked_time + _SILENCE_SECONDS:
                    if self.on_silence(time.monotonic() - heard_time):
                        heard_time = time.monotonic()
                    asked_time = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result


class _Session:
    """One thread's connection. It is closed when the thread ends."""

    def __init__(self, connection: _Connection, generation: int) -> None:
        self.connection = connection
        self.generation = generation
        self.backend_pid = 0
        self.is_pinned = False
        # At exit another thread may still be waiting on it.
        weakref.finalize(self, connection.close).atexit = False


class Sessions:
    """Runs SQL on the calling thread's connection. Its methods raise psycopg's errors."""

    def __init__(self, options: dict[str, Any], settings: str) -> None:
        self._options = options
        self._settings = settings
        self._local = threading.local()
        self._generation = 0
        # Backends that may have outlived their connections, with their locks.
        self._abandoned_pids: set[int] = set()

    def execute(self, statement: str, parameters: Parameters) -> list[Row]:
        session = self._current()
        try:
            cursor = session.connection.execute(
                statement.encode(), parameters or None, binary=bool(parameters)
            )
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            if session.connection.closed or isinstance(
                error, _Silence | psycopg.errors.ReadOnlySqlTransaction
            ):
                self._abandon(session)
                # Every other thread connects again too, since its connection took the same way.
                self._generation = max(self._generation, session.generation + 1)
            raise

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Keeps the thread on its connection, since on a new one each statement would commit by itself."""
        session: _Session = self._local.session
        session.is_pinned = True
        try:
            yield
        finally:
            session.is_pinned = False

    def close(self) -> None:
        self._local = threading.local()

    def _current(self) -> _Session:
        session: _Session | None = getattr(self._local, "session", None)
        if session is not None:
            if session.is_pinned or session.generation == self._generation:
                return session
            self._abandon(session)
        self._local.session = session = self._open()
        return session

    def _abandon(self, session: _Session) -> None:
        session.connection.close()
        if session.backend_pid:
            self._abandoned_pids.add(session.backend_pid)
            session.backend_pid = 0

    def _open(self) -> _Session:
        generation = self._generation
        session = _Session(self._connect(), generation)
        connection = session.connection
        try:
            connection.execute(self._settings.encode())
            ((session.backend_pid, encoding),) = self._rows(connection, "session")
            if encoding not in _ENCODINGS and not self._rows(connection, "has_store"):
                raise StoreRefusal(
                    f"PostgreSQL store: the database's encoding is {encoding}, which cannot hold every "
                    "character; create one with ENCODING 'UTF8'"
                )
            self._end_abandoned(session)
        except BaseException:
            connection.close()
            raise
        connection.on_silence = partial(self._is_at_work, session.backend_pid)
        return session

    def _end_abandoned(self, session: _Session) -> None:
        # A pooler may hand out the same backend again.
        self._abandoned_pids.discard(session.backend_pid)
        if pids := self._abandoned_pids.copy():
            with suppress(psycopg.errors.InsufficientPrivilege):
                self._rows(session.connection, "end_backends", sorted(pids))
            self._abandoned_pids -= pids

    def _is_at_work(self, backend_pid: int, silent_seconds: float) -> bool:
        """Asks the server whether a statement is still running. Gives up a lost one, never a slow one."""
        try:
            with closing(self._connect()) as probe:
                rows = self._rows(probe, "is_backend_at_work", backend_pid)
        except psycopg.Error:
            rows = [(None,)]
        is_at_work = rows[0][0] if rows else False
        if is_at_work is False or (is_at_work is None and silent_seconds > _UNEXPLAINED_SECONDS):
            _give_up(silent_seconds)
        return bool(is_at_work)

    def _connect(self) -> _Connection:
        connection = _Connection.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **self._options
        )
        connection.on_silence = _give_up
        return connection

    def _rows(self, connection: _Connection, name: str, *parameters: object) -> list[Row]:
        statement = statements("postgres")[name].format("$1")
        return connection.execute(statement.encode(), parameters or None).fetchall()


class _Silence(psycopg.OperationalError):
    """The connection is open, but nothing comes over it."""


def _give_up(silent_seconds: float) -> bool:
    raise _Silence(f"it has not answered for {silent_seconds:.0f} s, so the connection was given up")
