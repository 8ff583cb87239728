"""Who sends a message, and what each role allows."""

import hashlib
import hmac
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from .errors import Refusal
from .names import split_key

Role = Literal["viewer", "operator", "admin", "reporter"]
Permission = Literal["read", "operate", "administer", "report"]
# A token, a RabbitMQ user, or a person whom a trusted proxy names. An identity is written "KIND:NAME".
IdentityKind = Literal["token", "user", "sso"]

# The identities that the store does not list.
NODE_TOKEN = "DUELINE_TOKEN"
LOCAL_READER = "local reader"
CELERY = "celery"

# The roles that have each permission, the least first.
_ROLES: dict[Permission, tuple[Role, ...]] = {
    "read": ("viewer", "operator", "admin"),
    "operate": ("operator", "admin"),
    "administer": ("admin",),
    "report": ("reporter", "admin"),
}

# The namespaces in which something is allowed. None stands for all.
Scope = frozenset[str] | None


def is_within(scope: Scope, key: str) -> bool:
    """Says whether a schedule's key, or a run's id, is in one of the namespaces."""
    return scope is None or split_key(key)[0] in scope


class Holding(NamedTuple):
    role: Role
    namespaces: Scope = None

    def __str__(self) -> str:
        where = "every namespace" if self.namespaces is None else ", ".join(sorted(self.namespaces))
        return f"{self.role} in {where}"


class Principal(NamedTuple):
    """A sender and its roles. `identity` is None for a message that names nobody."""

    identity: str | None
    holdings: tuple[Holding, ...] = ()

    @property
    def may_do_everything(self) -> bool:
        return _EVERYTHING in self.holdings

    def scope(self, permission: Permission) -> Scope:
        found: set[str] = set()
        for role, namespaces in self.holdings:
            if role in _ROLES[permission]:
                if namespaces is None:
                    return None
                found |= namespaces
        return frozenset(found)

    def may(self, permission: Permission, namespace: str | None) -> bool:
        """Says whether it has the permission in a namespace or, with None, in all."""
        scope = self.scope(permission)
        return scope is None or namespace in scope

    def may_somewhere(self, permission: Permission) -> bool:
        return self.scope(permission) != frozenset()

    def require(self, permission: Permission, namespace: str | None, what: str) -> None:
        """Raises Refusal unless it has the permission in a namespace or, with None, in all."""
        if not self.may(permission, namespace):
            where = "every namespace" if namespace is None else f"the namespace {namespace}"
            raise self._denial(what, f"{_ROLES[permission][0]} in {where}")

    def require_somewhere(self, permission: Permission, what: str) -> None:
        if not self.may_somewhere(permission):
            raise self._denial(what, _ROLES[permission][0])

    def _denial(self, what: str, lacking: str) -> Refusal:
        if self.identity is None:
            has = "the message has no user_id, which must be set to its RabbitMQ user"
        else:
            has = f"{self.identity} has {' and '.join(map(str, self.holdings)) or 'no role'}"
        return Refusal(f"{what}: needs the role {lacking}, but {has}", code="denied")


_EVERYTHING = Holding("admin")


def unchecked(identity: str | None) -> Principal:
    """Returns a sender that may do everything."""
    return Principal(identity, (_EVERYTHING,))


def user_identity(user_id: str | None) -> str | None:
    """Returns the identity of a RabbitMQ user. One whose name is not printable counts as nobody."""
    return f"user:{user_id}" if user_id and user_id.isprintable() else None


BUILT_IN = {NODE_TOKEN: unchecked(NODE_TOKEN), LOCAL_READER: Principal(LOCAL_READER, (Holding("viewer"),))}


class Grant(Struct, frozen=True, kw_only=True):
    """A role of a token or a user. Without `namespaces` it holds in all."""

    kind: IdentityKind
    name: str
    role: Role
    namespaces: list[str] | None = None
    expires: datetime | None = None
    time: datetime
    granted_by: str | None = None

    @property
    def identity(self) -> str:
        return f"{self.kind}:{self.name}"


class Grants(Struct, frozen=True):
    """Of `list_grants`. `enforced` says whether RabbitMQ's users need a role."""

    items: list[Grant]
    enforced: bool


class NewToken(Struct, frozen=True):
    """Of `create_token`. `token` is null if the sender made the token itself."""

    token: str | None


def principal_of(identity: str, grants: Iterable[Grant], now: float) -> Principal:
    """Returns an identity with those of its grants that have not expired."""
    live = (grant for grant in grants if grant.expires is None or now < grant.expires.timestamp())
    return Principal(
        identity,
        tuple(Holding(g.role, None if g.namespaces is None else frozenset(g.namespaces)) for g in live),
    )


class Signer:
    """Writes and reads the header in which a node vouches for a message's sender. It holds for one body."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def sign(self, identity: str, body: bytes) -> str:
        digest = hmac.new(self._key, hashlib.sha256(body).digest() + identity.encode(), hashlib.sha256)
        return f"{digest.hexdigest()} {identity}"

    def read(self, header: object, body: bytes) -> str | None:
        """Returns the sender, or None if no node of this installation wrote the header for this body."""
        if not (isinstance(header, str) and header.isprintable()):
            return None
        identity = header.partition(" ")[2]
        return identity if hmac.compare_digest(header.encode(), self.sign(identity, body).encode()) else None
