"""`dueline dead`: lists, replays and purges dead letters, straight on the broker or through a node."""

import asyncio
import base64
import json
import math
import sys
from typing import Annotated, Any

import msgpack
import typer

from ...broker import dead_letters, topology
from ...messages.codec import decode_request, encoding_of
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult, Letter
from ...messages.errors import Refusal
from ...messages.instants import format_instant
from ...messages.limits import MAX_NESTING
from ...messages.scalars import printable
from ...sdk.client.amqp import endpoint_for
from ..connection import BrokerOption, ServerOption, Target, TokenOption
from ..failures import EXIT_FAILURE, reported_failures
from ..options import JsonOption, option, switch
from ..output import print_json

_SHOWN_CHARACTERS = 500

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="List, replay or purge dead letters. It needs no node."
)

IdsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]…", help="Only these, as `dead list` shows them.")
]
MatchOption = Annotated[
    str | None, option("--match", "TEXT", "Only those whose error has this, in any case.")
]
LimitOption = Annotated[int | None, option("--limit", "N", "Only the first N of those.", min=1)]


@app.command("list")
def list_letters(
    ids: IdsArgument = None,
    match: MatchOption = None,
    limit: Annotated[int, option("--limit", "N", "Most letters; 0 is all.", min=0)] = 100,
    broker: BrokerOption = None,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each letter's origin, error and body, and leave it where it is."""
    with reported_failures():
        request = DeadLetterRequest(type="list", ids=ids or None, match=match, limit=limit or None)
        listed = _handle(Target(broker, server=server, token=token), request)
    items, has_more = [_item(letter) for letter in listed.items], listed.more
    if as_json:
        print_json({"items": items, "more": has_more})
        return
    for item in items:
        is_text = item["body_format"] in ("text", "base64")
        body = item["body"] if is_text else json.dumps(item["body"], ensure_ascii=False)
        if not ids and len(body) > _SHOWN_CHARACTERS:
            body = f"{body[:_SHOWN_CHARACTERS]}… ({item['bytes']:,} bytes; give its id to see all)"
        print(f"{item['id']}  from {printable(item['origin'] or '(unknown)')}")
        print(f"  error: {printable(item['error'])}\n  {item['body_format']}: {printable(body)}")
    if has_more:
        print("There are more; raise --limit, or use --match, to see them.")
    elif not items:
        print("No dead letter matches." if ids or match else "There are no dead letters.")


@app.command()
def replay(
    ids: IdsArgument = None,
    match: MatchOption = None,
    limit: LimitOption = None,
    broker: BrokerOption = None,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send letters back to where they came from. Exits 1 if any had to be kept."""
    with reported_failures():
        request = DeadLetterRequest(type="replay", ids=ids or None, match=match, limit=limit)
        replayed = _handle(Target(broker, server=server, token=token), request)
    count, kept = replayed.count, replayed.kept
    if as_json:
        print_json({"replayed": count, "kept": kept})
    else:
        print(f"Replayed {count:,}.")
        for letter in kept:
            print(f"Kept {letter.id}: {letter.reason}.")
    if kept:
        raise typer.Exit(EXIT_FAILURE)


@app.command()
def purge(
    ids: IdsArgument = None,
    match: MatchOption = None,
    limit: LimitOption = None,
    yes: Annotated[bool, switch("--yes", "Do not ask.", short="-y")] = False,
    broker: BrokerOption = None,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete letters for good."""
    with reported_failures():
        target, seen = Target(broker, server=server, token=token), None
        if not yes:
            survey = DeadLetterRequest(type="survey", ids=ids or None, match=match, limit=limit)
            if seen := _handle(target, survey).counts:
                typer.confirm(f"Delete {sum(seen.values()):,} dead letters for good?", abort=True, err=True)
        request = DeadLetterRequest(type="purge", ids=ids or None, match=match, limit=limit, among=seen)
        count = _handle(target, request).count
    if as_json:
        print_json({"purged": count})
    else:
        print(f"Purged {count:,}.")


def _handle(target: Target, request: DeadLetterRequest) -> DeadLetterResult:
    # An unset shell variable must not widen a purge to everything.
    if request.match == "":
        raise Refusal("--match: expected some text")
    for given in request.ids or ():
        if len(given) != dead_letters.ID_CHARACTERS or given.strip("0123456789abcdef"):
            raise Refusal("ID: expected one that `dueline dead list` shows")
    result = asyncio.run(endpoint_for(target.transport()).handle_dead_letters(request))
    if result.has_other_consumer:
        print(f"{topology.DEAD_QUEUE} has another consumer; what it holds is left out.", file=sys.stderr)
    return result


def _item(letter: Letter) -> dict[str, Any]:
    body_format, body = _readable_body(letter)
    return {
        "id": letter.id,
        "origin": letter.origin,
        "error": letter.error,
        "content_type": letter.content_type,
        "bytes": len(letter.body),
        "body_format": body_format,
        "body": body,
    }


def _readable_body(letter: Letter) -> tuple[str, object]:
    """Returns a format's name and the body, fit for JSON: decoded if it can be, else text, else base64."""
    try:
        encoding = encoding_of(letter.content_type)
        return encoding, _plain(decode_request(letter.body, encoding), 2 * MAX_NESTING)
    except (Refusal, ValueError, OverflowError):
        pass
    try:
        return "text", letter.body.decode()
    except UnicodeDecodeError:
        return "base64", base64.b64encode(letter.body).decode()


def _plain(value: object, depth_left: int) -> object:
    """Turns a decoded value, which may be anything at all, into one that JSON can hold."""
    if not depth_left:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {_key(_plain(k, depth_left - 1)): _plain(v, depth_left - 1) for k, v in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth_left - 1) for item in value]
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, msgpack.Timestamp):
        return format_instant(value.to_unix())
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return repr(value)


def _key(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key)
