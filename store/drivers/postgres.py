"""Runs statements on PostgreSQL, which any number of nodes may share."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ...messages.errors import Refusal
from ..database import Parameters, Row, StoreError, StoreRefusal
from ..statements import fill, statements
from .postgres_sessions import Sessions

_ROWS_A_STATEMENT = 1_000
# What the URL may override. Without these, a server that has vanished would be waited for for hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    # A standby is never worth waiting on. Of several hosts, this finds the primary.
    "target_session_attrs": "read-write",
}
_FINAL_REFUSAL = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|certificate|does not support SSL"
)


class PostgresDatabase:
    dialect = "postgres"
    is_exclusive = False

    def __init__(self, url: str, node_name: str, lease_seconds: float) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            # Its own message would quote the URL, password and all.
            raise Refusal(
                "store: expected a URL such as postgresql://USER:PASSWORD@HOST:5432/DATABASE; "
                "percent-encode the password's special characters"
            ) from None
        host, port, name = (str(given.get(key) or "") for key in ("host", "port", "dbname"))
        if "@" in host + name or not re.fullmatch(r"[\d,]*", port):
            raise Refusal(
                "store: the URL's host or port is malformed; percent-encode the password's special characters"
            )
        options: dict[str, Any] = {
            **_CONNECTION_DEFAULTS,
            **given,
            "application_name": f"dueline {node_name}",
            "client_encoding": "UTF8",
        }
        self._secrets = [str(given[key]) for key in ("password", "sslpassword") if given.get(key)]
        # A frozen node must let go of its locks before its lease runs out.
        settings = (
            f"SET idle_in_transaction_session_timeout = {int(lease_seconds * 800)}; SET jit = off; "
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
        self._sessions = Sessions(options, settings)

    def rows(self, name: str, parameters: Parameters = (), **parts: str) -> list[Row]:
        return self._execute(_sql(name, "$", **parts), parameters)

    def rows_for_each(self, name: str, parameters: Sequence[Parameters]) -> list[Row]:
        # OFFSET keeps the planner from turning index lookups into a join over the whole table.
        each = f"SELECT * FROM ({_sql(name, 'given.column', keys='{}')}) AS one OFFSET 0"
        return self._execute_batches(
            lambda rows: f"SELECT found.* FROM (VALUES {rows}) AS given, LATERAL ({each}) AS found",
            parameters,
        )

    def rows_for_keys(self, name: str, keys: Sequence[object]) -> list[Row]:
        return self.rows_for_each(name, [(key,) for key in keys])

    def write_rows(self, name: str, rows: Sequence[Parameters], **parts: str) -> None:
        template = statements(self.dialect)[name]
        self._execute_batches(lambda placeholders: template.format(rows=placeholders, **parts), rows)

    def remove_rows(self, name: str, parameters: Sequence[Parameters]) -> None:
        template = statements(self.dialect)[name]
        self._execute_batches(
            lambda rows: fill(template, _numbered("given.column"), using=f"USING (VALUES {rows}) AS given"),
            parameters,
        )

    def run_script(self, script: str) -> None:
        self._execute(script, ())

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED")

    def reading(self) -> AbstractContextManager[None]:
        # A reader holds no lock that a takeover waits for, and may think for a while between its statements.
        return self._transaction(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
            "SET LOCAL idle_in_transaction_session_timeout = 60000"
        )

    def close(self) -> None:
        self._sessions.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self._execute(begin, ())
        except StoreError:
            # The connection may have died while it was idle. Nothing has been done yet, so try a new one.
            self._execute(begin, ())
        with self._sessions.pinned():
            try:
                yield
                self._execute("COMMIT", ())
            except BaseException:
                with suppress(StoreError):
                    self._execute("ROLLBACK", ())
                raise

    def _execute_batches(self, statement: Callable[[str], str], rows: Sequence[Parameters]) -> list[Row]:
        """Sends many rows in each round trip. `statement` makes the SQL around their placeholders."""
        found: list[Row] = []
        for first in range(0, len(rows), _ROWS_A_STATEMENT):
            batch = rows[first : first + _ROWS_A_STATEMENT]
            placeholders = _row_placeholders(len(batch[0]), len(batch))
            found += self._execute(statement(placeholders), list(itertools.chain.from_iterable(batch)))
        return found

    def _execute(self, statement: str, parameters: Parameters) -> list[Row]:
        try:
            return self._sessions.execute(statement, parameters)
        except (psycopg.IntegrityError, psycopg.DataError):
            raise  # a fault of ours, which waiting will not mend
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            is_final = isinstance(error, psycopg.errors.InsufficientPrivilege) or _FINAL_REFUSAL.search(cause)
            raise (StoreRefusal if is_final else StoreError)(f"PostgreSQL store: {cause}") from None


@lru_cache(maxsize=512)
def _sql(name: str, prefix: str, **parts: str) -> str:
    return fill(statements("postgres")[name], _numbered(prefix), **parts)


def _numbered(prefix: str) -> Iterator[str]:
    return (f"{prefix}{number}" for number in itertools.count(1))


@lru_cache(maxsize=256)
def _row_placeholders(width: int, count: int) -> str:
    rows = (", ".join(f"${row * width + column}" for column in range(1, width + 1)) for row in range(count))
    return "(" + "), (".join(rows) + ")"
