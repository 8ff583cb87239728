"""Bounds the memory of the API's replies that their clients have not read yet."""

import asyncio
import contextlib
from collections.abc import Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..messages.errors import Refusal
from .bodies import SMALL_BODY_BYTES

_MAX_UNREAD_BYTES = 64 * 1024 * 1024
_PART_BYTES = 256 * 1024
_SECONDS_A_PART = 30.0


class LargeReplies:
    def __init__(self) -> None:
        self._unread_bytes = 0

    def response(self, body: bytes, status: int, media_type: str) -> Response:
        """Makes the response for a reply. Raises Refusal for a large one while too many are unread."""
        if len(body) <= SMALL_BODY_BYTES:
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
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_A_PART) as timeout:
                    await send(
                        {
                            "type": "http.response.start",
                            "status": self.status_code,
                            "headers": self.raw_headers,
                        }
                    )
                    for first in range(0, len(self.body), _PART_BYTES):
                        end = first + _PART_BYTES
                        await send(
                            {
                                "type": "http.response.body",
                                "body": self.body[first:end],
                                "more_body": end < len(self.body),
                            }
                        )
                        timeout.reschedule(asyncio.get_running_loop().time() + _SECONDS_A_PART)
        finally:
            self._release(len(self.body))
