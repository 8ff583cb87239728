"""Commits the changes of tokens and roles, each with its entry in the history."""

from ...messages.access_commands import (
    AccessChange,
    CreateToken,
    EnforceRoles,
    GrantUser,
    RevokeToken,
    RevokeUser,
)
from ...messages.errors import Refusal, quoted
from ...messages.features import Feature
from ...messages.identities import Grant, IdentityKind, NewToken, Principal, principal_of
from ...messages.instants import format_instant, optional_datetime, to_datetime
from ...messages.names import ALL_NAMESPACES
from ...messages.tokens import hash_token, new_token
from ...rules.history import HistoryRecord, pack_tables
from ...store.identities import Identities
from ...store.store import Store

# No shard gets these commands, so the gateway asks for the level here and not through FEATURES.
ROLES = Feature(2, "tokens and roles", lambda *_: False)

_Table = dict[str, object]


def apply_access_change(store: Store, command: AccessChange, sender: Principal, now: float) -> object:
    """Returns the command's result. Raises Refusal, having changed nothing, or StoreError."""
    identities = store.identities
    if (
        isinstance(command, CreateToken | GrantUser)
        and command.expires is not None
        and command.expires <= now
    ):
        raise Refusal(f"expires: {format_instant(command.expires)} is not in the future")
    if isinstance(command, EnforceRoles) and command.enforced:
        _check_keeps_access(identities, sender, now)
    if isinstance(command, CreateToken | GrantUser) or (
        isinstance(command, EnforceRoles) and command.enforced
    ):
        store.levels.require(ROLES)  # an older node would let anything through
    name = "enforcement" if isinstance(command, EnforceRoles) else f"{_kind(command)}:{command.name}"
    token = new_token() if isinstance(command, CreateToken) and command.sha256 is None else None
    with identities.changing():
        if command.request_id and identities.has_applied(name, command.request_id):
            if token:
                raise Refusal(
                    "request_id: has made a token already, which is shown only once", code="conflict"
                )
        else:
            old, new = _change(identities, command, name, token, sender, now)
            if old != new:
                action, tables = str(command.__struct_config__.tag), pack_tables(old, new)
                record = HistoryRecord(action, sender.identity, command.note, *tables, {}, command.request_id)
                identities.add_history(name, record, now)
    return NewToken(token) if isinstance(command, CreateToken) else None


def _kind(command: CreateToken | RevokeToken | GrantUser | RevokeUser) -> IdentityKind:
    return "token" if isinstance(command, CreateToken | RevokeToken) else "sso" if command.sso else "user"


def _check_keeps_access(identities: Identities, sender: Principal, now: float) -> None:
    """Refuses to enforce roles for a sender over AMQP who could not undo that."""
    identity = sender.identity
    if identity is None or identity.startswith("user:"):
        granted = principal_of(identity, identities.grants_of(identity), now) if identity else Principal(None)
        granted.require("administer", None, "enforce_roles, so that its sender is not locked out")


def _change(
    identities: Identities, command: AccessChange, name: str, token: str | None, sender: Principal, now: float
) -> tuple[_Table, _Table]:
    """Makes the change, and returns what it concerns as it was and as it is."""
    if isinstance(command, EnforceRoles):
        was_enforced = identities.is_enforced()
        identities.set_enforced(command.enforced)
        return {"enforced": was_enforced}, {"enforced": command.enforced}
    earlier = identities.grants_of(name)
    if isinstance(command, RevokeToken | RevokeUser):
        role = command.role if isinstance(command, RevokeUser) else None
        revoked = [grant for grant in earlier if role in (None, grant.role)]
        if not revoked:
            lacks = "does not exist" if isinstance(command, RevokeToken) else f"has no role {role or ''}"
            raise Refusal(f"name: {quoted(name)} {lacks}".rstrip(), code="not_found")
        for grant in revoked:
            identities.remove_grant(grant)
    elif isinstance(command, GrantUser):
        identities.put_grant(_grant(command, sender, now))
    else:
        token_hash = command.sha256 or hash_token(token or "")
        if earlier:
            raise Refusal(f"name: there is a token {quoted(command.name)}; revoke it first", code="conflict")
        if identities.token(token_hash):
            raise Refusal("sha256: is the hash of another token", code="conflict")
        identities.put_grant(_grant(command, sender, now), token_hash)
    return _table(earlier), _table(identities.grants_of(name))


def _grant(command: CreateToken | GrantUser, sender: Principal, now: float) -> Grant:
    is_everywhere = command.namespaces in (None, [ALL_NAMESPACES])
    return Grant(
        kind=_kind(command),
        name=command.name,
        role=command.role,
        namespaces=None if is_everywhere else sorted(set(command.namespaces or ())),
        expires=optional_datetime(command.expires),
        time=to_datetime(now),
        granted_by=sender.identity,
    )


def _table(grants: list[Grant]) -> _Table:
    return {
        grant.role: " ".join(grant.namespaces or [ALL_NAMESPACES])
        + (f" until {format_instant(grant.expires.timestamp())}" if grant.expires else "")
        for grant in grants
    }
