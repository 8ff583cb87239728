"""Runs one of a file's `[tasks]` as an HTTP call. Nothing in a start affects where the call goes."""

import base64
import binascii
import contextlib
import hashlib
import hmac
import re
import socket
import time
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit

import httpx
import msgspec

from ..definitions.task_reader import HttpTask
from ..definitions.variables import fill_in, variables_of
from ..messages.errors import Refusal
from ..messages.starts import Start
from ..sdk import Context, TaskFailed
from ..sdk.client.http import network_cause, tls_context
from ..sdk.context import output_writer
from .outside_http import Address, proxy_for, read_address, retry_after_seconds

MAX_RESPONSE_BYTES = 64 * 1024
_MAX_ERROR_CHARACTERS = 1_000
# The answer may take as long as the schedule's `timeout` allows. Keep-alives find a peer that has vanished.
_TIMEOUTS = httpx.Timeout(None, connect=10.0).as_dict()
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
_SECRET_HEADER = re.compile("auth|cookie|key|password|secret|token", re.IGNORECASE)
# Hiding a shorter value would garble ordinary responses.
_MIN_HIDDEN_BYTES = 6


class Endpoint:
    """A task's URL, headers and key, with their variables filled in. No refusal or error shows them."""

    def __init__(self, task: HttpTask, environment: Mapping[str, str]) -> None:
        written = [task.url, task.secret or "", *task.headers.values()]
        variables = variables_of(" ".join(written), environment)
        url, secret = fill_in(task.url, variables), fill_in(task.secret or "", variables)
        headers = {name: fill_in(value, variables) for name, value in task.headers.items()}
        self._method = task.method.upper()
        self._address = _read_url(url)
        self._key = _read_secret(secret) if secret else None
        self._headers = httpx.Headers({"Content-Type": "application/json", **self._address.headers})
        self._headers.update(_checked(headers))
        self._hidden = _secrets_in(url, self._headers, [secret, *variables.values()])

    async def call(self, context: Context) -> dict[str, object]:
        """Makes the call, and returns the response. A stop request cancels it and closes the connection."""
        address = self._address
        # A bare transport logs no URL and follows no redirect.
        transport = httpx.AsyncHTTPTransport(
            address.tls, proxy=proxy_for(address.url), socket_options=_KEEP_ALIVE
        )
        async with transport:
            try:
                response = await transport.handle_async_request(self._request(context))
            except httpx.TransportError as error:
                raise TaskFailed(f"the call got no answer: {type(network_cause(error)).__name__}") from None
            body, is_whole = await self._read_body(response)

        status = f"HTTP {response.status_code}"
        if write := output_writer(context):
            write(f"{status}\n{body}".rstrip("\n") + "\n")
        result = {"status": response.status_code, "body": body, "truncated": not is_whole}
        if response.is_success:
            return result
        detail = (
            "redirects are not followed" if response.is_redirect else body.strip()[:_MAX_ERROR_CHARACTERS]
        )
        raise TaskFailed(
            f"answered with {status}" + (f": {detail}" if detail else ""),
            result=result,
            retry_after=retry_after_seconds(response),
        )

    def _request(self, context: Context) -> httpx.Request:
        start = Start(**{field: getattr(context, field) for field in Start.__struct_fields__})
        # Many servers and proxies refuse these two with a body.
        body = b"" if self._method in ("GET", "HEAD") else msgspec.json.encode(start)
        headers = self._headers.copy()
        headers.update(webhook_headers(webhook_id(start.run_id), int(time.time()), body, self._key))
        return httpx.Request(
            self._method, self._address.url, headers=headers, content=body, extensions={"timeout": _TIMEOUTS}
        )

    async def _read_body(self, response: httpx.Response) -> tuple[str, bool]:
        """Returns the response's beginning without any secret that it echoes, and whether that is all."""
        data, is_whole = bytearray(), False
        # It reads past the cap, so that the cut cannot leave the first half of a secret.
        most = MAX_RESPONSE_BYTES + max(map(len, self._hidden), default=0)
        # The status has said how the call ended, so a body that breaks off is only a short one.
        with contextlib.suppress(httpx.RequestError):
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > most:
                    break
            else:
                is_whole = len(data) <= MAX_RESPONSE_BYTES
        for secret in self._hidden:
            data = data.replace(secret, b"*" * len(secret))
        return data[:MAX_RESPONSE_BYTES].decode(errors="replace"), is_whole


async def prepare_calls() -> None:
    """Has httpx import now what it would at the first call, which would fall behind its pool's rate."""
    await httpx.AsyncHTTPTransport(tls_context("http")).aclose()


def webhook_id(run_id: str) -> str:
    """Returns the id that every try of a run sends. A run's own id may hold dots, which the spec forbids."""
    return f"msg_{hashlib.sha256(run_id.encode()).hexdigest()[:32]}"


def webhook_headers(message_id: str, timestamp: int, body: bytes, key: bytes | None) -> dict[str, str]:
    """Returns the headers of Standard Webhooks, with a signature if there is a key."""
    headers = {"webhook-id": message_id, "webhook-timestamp": str(timestamp)}
    if key is not None:
        digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    return headers


def _read_url(url: str) -> Address:
    try:
        return read_address(url)
    except ValueError:
        raise Refusal("url: expected http:// or https:// and a host, in ASCII and without spaces") from None


def _read_secret(secret: str) -> bytes:
    text = secret.removeprefix("whsec_").rstrip("=")
    with contextlib.suppress(binascii.Error, ValueError):
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    raise Refusal('secret: expected base64, as from: echo "whsec_$(openssl rand -base64 32)"')


def _checked(headers: dict[str, str]) -> dict[str, str]:
    if faulty := [name for name, value in headers.items() if not re.fullmatch(r"[ -~]*", value)]:
        raise Refusal(*(f"headers: {name}: expected one line of ASCII" for name in faulty))
    return headers


def _secrets_in(url: str, headers: httpx.Headers, others: list[str]) -> list[bytes]:
    """Returns the texts to hide from a response, as they are and as a URL or JSON has them, longest first."""
    parts = urlsplit(url)
    texts = [*others, unquote(parts.password or ""), parts.query]
    texts += (value.rpartition(" ")[2] for name, value in headers.items() if _SECRET_HEADER.search(name))
    forms = {form.encode(errors="replace") for text in texts for form in (text, quote(text, safe=""))}
    forms |= {form.replace(b"/", b"\\/") for form in forms}
    return sorted((form for form in forms if len(form) >= _MIN_HIDDEN_BYTES), key=len, reverse=True)
