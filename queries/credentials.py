"""Looks up the tokens, sessions and roles of HTTP's callers. Every node sees a change at its next request."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..messages.errors import Refusal
from ..messages.identities import Grant, Principal, principal_of
from ..store.database import StoreError
from ..store.store import Store


class Credentials:
    """Its methods block, and raise Refusal if the store fails."""

    def __init__(self, store: Store) -> None:
        self._identities = store.identities
        self.signer = store.identities.signer

    def token(self, token_hash: str) -> Grant | None:
        with _asking():
            return self._identities.token(token_hash)

    def roles_of(self, identity: str, now: float) -> Principal:
        with _asking():
            return principal_of(identity, self._identities.grants_of(identity), now)

    def session(self, session_hash: str, now: float) -> str | None:
        """Returns the hash of the token that began a session, unless the session is over."""
        with _asking():
            return self._identities.session(session_hash, now)

    def begin_session(self, session_hash: str, token_hash: str, expires: float, now: float) -> None:
        with _asking():
            self._identities.begin_session(session_hash, token_hash, expires, now)

    def end_session(self, session_hash: str) -> None:
        with _asking():
            self._identities.end_session(session_hash)


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Refusal(
            f"the store, which holds tokens and sessions, failed: {error}", code="unavailable"
        ) from None
