"""The commands that manage tokens and roles. The gateway that gets one commits it: they have no shard."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from .errors import Refusal, quoted
from .field_types import Id, Note, Time
from .identities import Role
from .names import ALL_NAMESPACES, check_name, check_namespace

MAX_SCOPE_NAMESPACES = 500

_TOKEN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,99}")
_SHA256 = re.compile(r"[0-9a-f]{64}")

Namespaces = Annotated[list[str], Meta(min_length=1, max_length=MAX_SCOPE_NAMESPACES)]


class AccessCommand(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    request_id: Id | None = None
    note: Note | None = None


class CreateToken(AccessCommand, frozen=True, kw_only=True, tag="create_token"):
    """Makes a token for HTTP. With `sha256`, the sender has made it, and gives only its hash."""

    name: str
    role: Role
    namespaces: Namespaces | None = None
    expires: Time | None = None
    sha256: str | None = None


class RevokeToken(AccessCommand, frozen=True, kw_only=True, tag="revoke_token"):
    """Ends a token and its sessions."""

    name: str


class GrantUser(AccessCommand, frozen=True, kw_only=True, tag="grant_user"):
    """Gives a role to a RabbitMQ user or, with `sso`, to a person whom a trusted proxy names."""

    name: str
    role: Role
    namespaces: Namespaces | None = None
    expires: Time | None = None
    sso: bool = False


class RevokeUser(AccessCommand, frozen=True, kw_only=True, tag="revoke_user"):
    """Takes one role from a user, or all."""

    name: str
    role: Role | None = None
    sso: bool = False


class EnforceRoles(AccessCommand, frozen=True, kw_only=True, tag="enforce_roles"):
    """Sets whether RabbitMQ's users need a role."""

    enforced: bool


class ListGrants(Struct, frozen=True, tag_field="type", tag="list_grants"):
    """Lists the roles of tokens and users."""


AccessChange = CreateToken | RevokeToken | GrantUser | RevokeUser | EnforceRoles
AccessRequest = AccessChange | ListGrants


def check_access_change(command: AccessChange, given: dict[str, object]) -> None:
    """Raises Refusal for a wrong field. An unknown key is one too, since a slip could widen a role."""
    if unknown := given.keys() - {"type", "namespace", *command.__struct_fields__}:
        raise Refusal(f"{quoted(min(map(str, unknown)))}: is not a key of this command")
    if isinstance(command, CreateToken | GrantUser):
        if given.get("namespace") is not None:
            raise Refusal("namespace: is not a key of this command; give a list in namespaces")
        if command.namespaces != [ALL_NAMESPACES]:
            for namespace in command.namespaces or ():
                check_namespace(namespace)
    if isinstance(command, GrantUser | RevokeUser):
        check_name(command.name, "name")
    elif isinstance(command, CreateToken | RevokeToken) and not _TOKEN_NAME.fullmatch(command.name):
        raise Refusal(f"name: expected 1 to 100 letters, digits or _ . @ -, got {quoted(command.name)}")
    if isinstance(command, CreateToken) and not _SHA256.fullmatch(command.sha256 or "0" * 64):
        raise Refusal("sha256: expected the token's hash, as 64 hexadecimal digits in lower case")
