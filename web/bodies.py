"""Reads what a request carries, within bounds of size and time."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request

from ..messages.errors import Refusal

_READ_SECONDS = 30.0
_MAX_FORM_BYTES = 128 * 1024
SMALL_BODY_BYTES = 64 * 1024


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
                if make_room and len(body) > SMALL_BODY_BYTES:
                    timeout.reschedule(None)  # this wait is not the sender's fault
                    await make_room()
                    timeout.reschedule(asyncio.get_running_loop().time() + _READ_SECONDS)
                    make_room = None
    except (TimeoutError, ClientDisconnect):
        raise Refusal("body: did not arrive whole") from None
    return bytes(body)


async def read_form(request: Request) -> dict[str, str]:
    """Fields left empty are left out."""
    return dict(parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace")))
