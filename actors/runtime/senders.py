"""Finds who sent an outsider's message, and what that sender may do."""

import math
from contextlib import suppress

from ...broker import topology
from ...broker.transport import Delivery
from ...messages.errors import Refusal
from ...messages.identities import BUILT_IN, Principal, principal_of, unchecked, user_identity
from ...store.database import StoreError
from ...store.identities import Identities

# While roles are not enforced, workers' messages cause one read of the store in this time at most.
SETTING_SECONDS = 1.0

_NOBODY = unchecked(None)


class Senders:
    """Reads a sender's roles once a turn, so that a revocation holds from the next turn of every node."""

    def __init__(self, identities: Identities, setting_seconds: float = SETTING_SECONDS) -> None:
        self._identities = identities
        self.signer = identities.signer
        self._setting_seconds = setting_seconds
        self._read_time = -math.inf
        self._known: dict[tuple[str | None, bool], Principal] = {}

    def begin_turn(self) -> None:
        self._known.clear()

    def of(self, delivery: Delivery, now: float) -> Principal:
        """Returns the sender. Raises Refusal for a forged header, and StoreError."""
        if delivery.headers and topology.SENDER_HEADER in delivery.headers:
            identity = self.signer.read(delivery.headers[topology.SENDER_HEADER], delivery.body)
            if identity is None:
                raise Refusal(f"{topology.SENDER_HEADER}: is not signed by a node", code="denied")
            key: tuple[str | None, bool] = identity, identity.startswith("user:")
        else:
            key = user_identity(delivery.user_id), True
        if key not in self._known:
            self._known[key] = self._read(*key, now)
        return self._known[key]

    def _read(self, identity: str | None, is_over_amqp: bool, now: float) -> Principal:
        if is_over_amqp and not self._is_enforced(now):
            return unchecked(identity) if identity else _NOBODY
        if identity is None:
            return Principal(None)
        return BUILT_IN.get(identity) or principal_of(identity, self._identities.grants_of(identity), now)

    def _is_enforced(self, now: float) -> bool:
        identities = self._identities
        if identities.was_enforced:
            return identities.is_enforced()
        if not self._read_time <= now < self._read_time + self._setting_seconds:
            self._read_time = now
            # An installation that enforces nothing goes on taking messages while its store is away.
            with suppress(StoreError):
                identities.is_enforced()
        return identities.was_enforced
