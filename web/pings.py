"""Takes a watched job's reports as bare URLs, in the convention of Healthchecks' ping API.

The token is in the path, so nothing here may log or repeat the path.
"""

import asyncio
import contextlib
from typing import Any, NamedTuple
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ..messages.codec import decode, encode
from ..messages.errors import Refusal, quoted
from ..messages.identities import Principal
from ..messages.logs import LogChunk
from ..messages.names import DEFAULT_NAMESPACE, check_name, check_namespace
from ..messages.scalars import printable
from ..queries.pings import run_under_way
from ..sdk import DuelineError, Unavailable
from ..sdk.client.relay import Relay, Voucher
from .access import Denied
from .site import Site
from .statuses import STATUSES

# Of a longer body, this much of each end is kept.
_END_BYTES = 64 * 1024
_READ_SECONDS = 30.0
_OUTPUT_CHARACTERS = 2_000
_LOG_SECONDS = 5.0
_POLL_SECONDS = 0.05
_WORDS = ("start", "fail", "log")


class _Ping(NamedTuple):
    sender: Voucher
    namespace: str
    name: str
    # One of _WORDS, or an exit status.
    signal: str
    # Healthchecks' `rid`, which pairs an end with its start.
    worker: str | None


class _Body(NamedTuple):
    head: str
    skipped: int
    tail: str


class Pings:
    def __init__(self, site: Site, relay: Relay) -> None:
        self._site = site
        self._relay = relay

    def routes(self) -> list[Route]:
        return [Route("/ping/{rest:path}", self._answer, methods=["GET", "POST", "PUT"])]

    async def _answer(self, request: Request) -> Response:
        try:
            status, text = 200, await self._take(await self._read_address(request), request)
        except Denied as denial:
            status, text = denial.status, str(denial)
        except (Refusal, DuelineError) as error:
            status, text = STATUSES.get(error.code, 500), str(error)
        if status in (401, 403):
            self._site.callers.count_denial()
        return PlainTextResponse(text if status == 200 else f"{printable(text)}\n", status)

    async def _read_address(self, request: Request) -> _Ping:
        # Split before it is decoded, so that %2F stays within a name.
        path = request.scope["raw_path"].decode("latin-1").partition("?")[0]
        parts = [unquote(part) for part in path.rstrip("/").split("/")[2:]]
        if len(parts) < 2:
            raise Refusal("expected /ping/TOKEN/NAME, or that with /start, /fail, /log or /EXIT_STATUS")
        token, *words = parts
        principal = await self._reporter(token)
        is_signal = len(words) > 1 and (words[-1] in _WORDS or (words[-1].isascii() and words[-1].isdigit()))
        signal = words.pop() if is_signal else "0"
        if signal not in _WORDS and (len(signal) > 3 or int(signal) > 255):
            raise Refusal(f"exit status: expected 0 to 255, got {quoted(signal)}")
        given, scope = request.query_params, principal.scope("report") or ()
        usual = min(scope) if len(scope) == 1 else DEFAULT_NAMESPACE
        namespace = check_namespace(given.get("namespace") or usual)
        principal.require("report", namespace, "a ping")
        worker = f"ping {check_name(given['rid'], 'rid')[:100]}" if given.get("rid") else None
        return _Ping(self._site.voucher(principal), namespace, check_name("/".join(words)), signal, worker)

    async def _reporter(self, token: str) -> Principal:
        principal = await self._site.callers.of_token(token)
        if principal is None:
            raise Denied(401, "the token is wrong, or has been revoked")
        if any(holding.role != "reporter" for holding in principal.holdings):
            problem = f"a ping takes only a reporter's token, since URLs end up in logs; {principal.identity}"
            raise Denied(403, f"{problem} is {principal.holdings[0]}")
        return principal

    async def _take(self, ping: _Ping, request: Request) -> str:
        body, site = await _read_ends(request), self._site
        if reason := site.why_not_ready():
            raise Unavailable(f"this node is not ready: {reason}")
        run = None
        if ping.signal != "start":
            run = await site.read_promptly(run_under_way, ping.namespace, ping.name, ping.worker)
        if ping.signal != "log":
            run_id = await self._report(ping, run.run_id if run else None, body)
        elif run:
            run_id = run.run_id
        else:
            raise Refusal(
                f"/log: {quoted(ping.name)} has no run under way; send /start first", code="conflict"
            )
        try:
            if body.head:
                async with asyncio.timeout(_LOG_SECONDS):
                    await self._add_to_log(ping, run_id, body)
        except (TimeoutError, Refusal, DuelineError) as error:
            # The report stands, so the sender must not be told to repeat it.
            return f"OK, but the body may not have been kept: {printable(str(error)) or 'the log is slow'}\n"
        return "OK"

    async def _report(self, ping: _Ping, run_id: str | None, body: _Body) -> str:
        """Sends the ping's event, and returns the run that it was taken for."""
        address = {"run_id": run_id} if run_id else {"namespace": ping.namespace, "schedule": ping.name}
        event = {**address, "time": self._site.reader.clock(), "worker": ping.worker, **_event(ping, body)}
        answer = await self._relay.ask("events", encode(event, "msgpack"), "msgpack", ping.sender)
        reply = decode(answer, "msgpack")
        if not reply["ok"]:
            raise Refusal(reply["error"]["message"], code=reply["error"]["code"])
        if found := run_id or (reply["result"] or {}).get("run_id"):
            return str(found)
        lacking = f'no schedule {quoted(ping.name)} with protocol = "watch" that has been due'
        raise Refusal(f"the namespace {ping.namespace} has {lacking}", code="not_found")

    async def _add_to_log(self, ping: _Ping, run_id: str, body: _Body) -> None:
        first = await self._site.end_of_log(run_id)
        second = first + len(body.head.encode()) + body.skipped
        is_last = ping.signal not in ("start", "log")
        chunks = [
            LogChunk(run_id=run_id, offset=first, text=body.head),
            LogChunk(run_id=run_id, offset=second, skipped=body.skipped, text=body.tail, end=is_last),
        ]
        await self._relay.send_logs(encode(chunks, "msgpack"), "msgpack", ping.sender)
        # The job's next ping goes on from the stored end.
        while await self._site.end_of_log(run_id) <= first:
            await asyncio.sleep(_POLL_SECONDS)


def _event(ping: _Ping, body: _Body) -> dict[str, Any]:
    if ping.signal == "start":
        return {"type": "started"}
    result: dict[str, object] = {} if ping.signal == "fail" else {"exit_code": int(ping.signal)}
    if result.get("exit_code") == 0:
        return {"type": "completed", "status": "succeeded", "result": result}
    if body.head:
        result["output"] = (body.tail if body.skipped else body.head + body.tail)[-_OUTPUT_CHARACTERS:]
    error = (
        "the job reported a failure" if ping.signal == "fail" else f"exited with status {int(ping.signal)}"
    )
    return {"type": "completed", "status": "failed", "result": result, "error": error, "retryable": False}


async def _read_ends(request: Request) -> _Body:
    """Reads both ends of a body. A long or slow one is cut, since a lost ping is a false alarm."""
    kept, size = bytearray(), 0
    with contextlib.suppress(TimeoutError, ClientDisconnect):
        async with asyncio.timeout(_READ_SECONDS):
            async for part in request.stream():
                kept += part
                size += len(part)
                del kept[_END_BYTES:-_END_BYTES]
    if size == len(kept):
        text = kept.decode(errors="replace")
        return _Body(text[:_END_BYTES], 0, text[_END_BYTES:])
    head, tail = (end.decode(errors="replace") for end in (kept[:_END_BYTES], kept[_END_BYTES:]))
    return _Body(head, size - len(kept), tail)
