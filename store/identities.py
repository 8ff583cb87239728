"""Keeps tokens' hashes, users' roles and browsers' sessions, which all nodes share."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from ..messages.identities import Grant, Signer
from ..messages.instants import optional_datetime, to_datetime
from ..messages.names import schedule_key
from ..rules.history import HistoryRecord
from .database import Database, Row
from .queries.history import ACCESS_NAMESPACE
from .records import pack, unpack_history

_MAX_SESSIONS_A_TOKEN = 1_000
_REMEMBERED_REQUESTS = 50


class Identities:
    def __init__(self, database: Database) -> None:
        """Makes the installation's signing key if it has none. Call it inside a transaction."""
        self._database = database
        database.rows("set_signing_key", (secrets.token_hex(32),))
        key, enforces = database.rows("access_settings")[0]
        self.signer = Signer(key)
        # As it was last read.
        self.was_enforced = bool(enforces)

    def is_enforced(self) -> bool:
        self.was_enforced = bool(self._database.rows("access_settings")[0][1])
        return self.was_enforced

    def grants(self) -> list[Grant]:
        return [_grant(row) for row in self._database.rows("all_grants")]

    def grants_of(self, identity: str) -> list[Grant]:
        return [_grant(row) for row in self._database.rows("grants_of", (identity,))]

    def token(self, token_hash: str) -> Grant | None:
        return next(map(_grant, self._database.rows("grant_of_hash", (token_hash,))), None)

    def session(self, session_hash: str, now: float) -> str | None:
        """Returns the hash of the token that began a session, unless the session is over."""
        return next((row[0] for row in self._database.rows("token_of_session", (session_hash, now))), None)

    def begin_session(self, session_hash: str, token_hash: str, expires: float, now: float) -> None:
        """Adds a session. Those that are over go, and a token's oldest if it has too many."""
        database = self._database
        with database.writing():
            database.rows("remove_old_sessions", (now,))
            database.rows("remove_surplus_sessions", (token_hash, token_hash, _MAX_SESSIONS_A_TOKEN - 1))
            database.rows("add_session", (session_hash, token_hash, expires))

    def end_session(self, session_hash: str) -> None:
        with self._database.writing():
            self._database.rows("remove_session", (session_hash,))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Opens the transaction that the methods below need. Other nodes' changes wait for it."""
        with self._database.writing():
            self._database.rows("lock_access")
            yield

    def put_grant(self, grant: Grant, token_hash: str | None = None) -> None:
        namespaces = grant.namespaces and " ".join(grant.namespaces)
        expires = grant.expires and grant.expires.timestamp()
        origin = grant.time.timestamp(), grant.granted_by
        self._database.rows(
            "put_grant", (grant.identity, grant.role, namespaces, expires, token_hash, *origin)
        )

    def remove_grant(self, grant: Grant) -> None:
        self._database.rows("remove_sessions_of", (grant.identity,))
        self._database.rows("remove_grant", (grant.identity, grant.role))

    def set_enforced(self, is_enforced: bool) -> None:
        self._database.rows("set_enforced", (int(is_enforced),))

    def add_history(self, name: str, record: HistoryRecord, now: float) -> None:
        key = schedule_key(ACCESS_NAMESPACE, name)
        self._database.rows("add_access_history", (now, key, record.by, pack(record)))

    def has_applied(self, name: str, request_id: str) -> bool:
        rows = self._database.rows(
            "access_history", (schedule_key(ACCESS_NAMESPACE, name), _REMEMBERED_REQUESTS)
        )
        return any(unpack_history(record).request_id == request_id for (record,) in rows)


def _grant(row: Row) -> Grant:
    identity, role, namespaces, expires, time, granted_by = row
    kind, _, name = identity.partition(":")
    return Grant(
        kind=kind,
        name=name,
        role=role,
        namespaces=namespaces and namespaces.split(),
        expires=optional_datetime(expires),
        time=to_datetime(time),
        granted_by=granted_by,
    )
