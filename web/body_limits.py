"""Bounds the memory and the time that the bodies of requests and of large replies can take."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..messages.errors import Refusal

_READ_SECONDS = 30.0
_MAX_FORM_BYTES = 128 * 1024
_SMALL_BODY_BYTES = 64 * 1024
_MAX_UNREAD_BYTES = 64 * 1024 * 1024
_PART_BYTES = 256 * 1024
_SECONDS_A_PART = 30.0


async def read_body(
    request: Request, max_bytes: int, make_room: Callable[[], Awaitable[object]] | None = None
) -> bytes:
    """Reads a whole body. One that is not small is read on only after `make_room` has returned."""
    too_large = Refusal(f"body: is over the limit of {max_bytes:,} bytes", code="too_large")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_READ_SECONDS) as timeout:
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
                if make_room and len(body) > _SMALL_BODY_BYTES:
                    timeout.reschedule(None)  # this wait is not the sender's fault
                    await make_room()
                    timeout.reschedule(asyncio.get_running_loop().time() + _READ_SECONDS)
                    make_room = None
    except (TimeoutError, ClientDisconnect):
        raise Refusal("body: did not arrive whole") from None
    return bytes(body)


async def read_form(request: Request, max_bytes: int = _MAX_FORM_BYTES) -> dict[str, str]:
    """Returns a form's fields, without the empty ones."""
    return dict(parse_qsl((await read_body(request, max_bytes)).decode(errors="replace")))


class LargeReplies:
    """Bounds the memory of the API's replies that their clients have not read yet."""

    def __init__(self) -> None:
        self._unread_bytes = 0

    def response(self, body: bytes, status: int, media_type: str) -> Response:
        """Makes the response for a reply. Raises Refusal for a large one while too many are unread."""
        if len(body) <= _SMALL_BODY_BYTES:
            return Response(body, status, media_type=media_type)
        if self._unread_bytes + len(body) > _MAX_UNREAD_BYTES:
            problem = "the reply was dropped, since too many large ones are still being read; send it again"
            raise Refusal(problem, code="unavailable")
        self._unread_bytes += len(body)
        return _SentInParts(body, status, media_type, self._release)

    def _release(self, size: int) -> None:
        self._unread_bytes -= size


class _SentInParts(Response):
    """Sends no faster than the client reads, and gives up on one that has stopped."""

    def __init__(self, body: bytes, status: int, media_type: str, release: Callable[[int], None]) -> None:
        super().__init__(body, status, media_type=media_type)
        self._release = release

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        head = {"status": self.status_code, "headers": self.raw_headers}
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_A_PART) as timeout:
                    await send({"type": "http.response.start", **head})
                    for first in range(0, len(self.body), _PART_BYTES):
                        end = first + _PART_BYTES
                        part = {"body": self.body[first:end], "more_body": end < len(self.body)}
                        await send({"type": "http.response.body", **part})
                        timeout.reschedule(asyncio.get_running_loop().time() + _SECONDS_A_PART)
        finally:
            self._release(len(self.body))
