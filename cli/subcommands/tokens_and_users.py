"""`dueline token` and `dueline user`: say who has which role."""

import re
import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, cast, get_args

import typer

from ...messages.errors import Refusal, unknown
from ...messages.identities import Grant, Holding, Role
from ...messages.names import ALL_NAMESPACES
from ...messages.scalars import printable
from ..connection import Target, online
from ..options import JsonOption, NoteOption, option, seconds_of, switch
from ..output import local_time, print_json, print_table
from ..periods import span_of

token_app = typer.Typer(no_args_is_help=True, help="Make, list and revoke the tokens of the HTTP port.")
user_app = typer.Typer(no_args_is_help=True, help="Give roles to RabbitMQ's users, and to those of a proxy.")

_ROLES = "viewer, operator, admin or reporter."
_DURATION = re.compile(r"[0-9][0-9.]* ?[a-zA-Z][a-zA-Z0-9. ]*")

TokenArgument = Annotated[str, typer.Argument(metavar="NAME", help="What the history calls its holder.")]
UserArgument = Annotated[str, typer.Argument(metavar="NAME", help="A RabbitMQ user, or with --sso a person.")]
RoleOption = Annotated[str, option("--role", "ROLE", _ROLES)]
ScopeOption = Annotated[
    list[str] | None,
    option("--namespace", "NAME", "Where the role holds. May be repeated.", short="-n", show_default="all"),
]
ExpiresOption = Annotated[
    str | None,
    option("--expires", "TIME", "A duration (90d), a date or a time.", show_default="never"),
]
SsoOption = Annotated[bool, switch("--sso", "NAME is what a trusted proxy's header holds.")]


@token_app.command()
@online
def create(
    target: Target,
    name: TokenArgument,
    role: RoleOption,
    namespace: ScopeOption = None,
    expires: ExpiresOption = None,
    note: NoteOption = None,
) -> None:
    """Make a token, and print it alone on standard output. It is never shown again."""
    chosen, end = _role_of(role), _end_of(expires)
    with target.client() as client:
        token = client.create_token(name, chosen, namespaces=namespace or None, expires=end, note=note)
    print(token)
    print(f"token:{name} is {_in_words(chosen, namespace, end)}. It is not shown again.", file=sys.stderr)


@token_app.command("list")
@online
def list_tokens(target: Target, as_json: JsonOption = False) -> None:
    """List the tokens, each with its role."""
    with target.client() as client:
        tokens = [grant for grant in client.list_grants().items if grant.kind == "token"]
    if as_json:
        print_json(tokens)
    else:
        _print_grants("Token", [(grant.name, grant) for grant in tokens])


@token_app.command("revoke")
@online
def revoke_token(target: Target, name: TokenArgument, note: NoteOption = None) -> None:
    """End a token and its sessions, on every node at once."""
    name = name.removeprefix("token:")
    with target.client() as client:
        client.revoke_token(name, note=note)
    print(f"Revoked token:{name}.")


@user_app.command()
@online
def grant(
    target: Target,
    name: UserArgument,
    role: RoleOption,
    namespace: ScopeOption = None,
    expires: ExpiresOption = None,
    sso: SsoOption = False,
    note: NoteOption = None,
) -> None:
    """Give a user a role, or change where it holds. The user's other roles stay."""
    chosen, end = _role_of(role), _end_of(expires)
    name, sso = _user_of(name, sso)
    with target.client() as client:
        client.grant_user(name, chosen, namespaces=namespace or None, expires=end, sso=sso, note=note)
        is_idle = not (sso or client.list_grants().enforced)
    print(printable(f"{'sso' if sso else 'user'}:{name} is {_in_words(chosen, namespace, end)}."))
    if is_idle:
        print("Over AMQP, everybody may do everything until `dueline user enforce on`.", file=sys.stderr)


@user_app.command("list")
@online
def list_users(target: Target, as_json: JsonOption = False) -> None:
    """List the users' roles, and say whether they are enforced over AMQP."""
    with target.client() as client:
        grants = client.list_grants()
    users = [each for each in grants.items if each.kind != "token"]
    if as_json:
        print_json({"items": users, "enforced": grants.enforced})
    else:
        _print_grants("User", [(each.identity, each) for each in users])
        print(_enforcement(grants.enforced))


@user_app.command("revoke")
@online
def revoke_user(
    target: Target,
    name: UserArgument,
    role: Annotated[str | None, option("--role", "ROLE", _ROLES, show_default="all")] = None,
    sso: SsoOption = False,
    note: NoteOption = None,
) -> None:
    """Take a role from a user."""
    chosen = None if role is None else _role_of(role)
    name, sso = _user_of(name, sso)
    with target.client() as client:
        client.revoke_user(name, chosen, sso=sso, note=note)
    print(printable(f"Took {f'the role {chosen}' if chosen else 'every role'} from {name}."))


@user_app.command()
@online
def enforce(
    target: Target,
    setting: Annotated[str, typer.Argument(metavar="on|off", help="It begins as off.")],
    note: NoteOption = None,
) -> None:
    """Set whether RabbitMQ's users need a role. It holds for every node."""
    if setting not in ("on", "off"):
        raise Refusal(unknown(setting, ("on", "off")))
    with target.client() as client:
        client.enforce_roles(setting == "on", note=note)
        users = [each for each in client.list_grants().items if each.kind == "user"]
    print(_enforcement(setting == "on"))
    if setting == "on" and not any(each.role == "reporter" for each in users):
        print("warning: no user is a reporter, so only an admin's workers can run jobs", file=sys.stderr)


def _user_of(written: str, sso: bool) -> tuple[str, bool]:
    """Returns a user's name, and whether it is a proxy's. It may be written as `user list` shows it."""
    if written.startswith("sso:"):
        return written.removeprefix("sso:"), True
    return written if sso else written.removeprefix("user:"), sso


def _role_of(written: str) -> Role:
    if written not in get_args(Role):
        raise Refusal(f"--role: {unknown(written, get_args(Role))}")
    return cast(Role, written)


def _end_of(written: str | None) -> datetime | None:
    if written is None:
        return None
    now = datetime.now().astimezone()
    if _DURATION.fullmatch(written.strip()):
        return now + timedelta(seconds=seconds_of(written, "--expires"))
    return span_of(written, "--expires", now)[1].astimezone()


def _in_words(role: Role, namespaces: list[str] | None, end: datetime | None) -> str:
    scope = frozenset(namespaces) if namespaces and namespaces != [ALL_NAMESPACES] else None
    return str(Holding(role, scope)) + (f" until {local_time(end)}" if end else "")


def _enforcement(is_on: bool) -> str:
    return "Roles are enforced over AMQP." if is_on else "Roles are not enforced over AMQP."


def _print_grants(title: str, grants: Sequence[tuple[str, Grant]]) -> None:
    if not grants:
        print(f"No {title.lower()}s.")
        return
    rows = (
        (
            name,
            each.role,
            " ".join(each.namespaces or [ALL_NAMESPACES]),
            _expiry(each),
            each.time,
            each.granted_by or "-",
        )
        for name, each in grants
    )
    print_table((title, "Role", "Namespaces", "Expires", "Granted", "By"), rows)


def _expiry(grant: Grant) -> str:
    if grant.expires is None:
        return "never"
    return local_time(grant.expires) + (" (expired)" if grant.expires <= datetime.now(UTC) else "")
