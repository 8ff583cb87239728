"""Calls an HTTP address outside Dueline. The address may be a secret, so no error or log here shows it."""

import base64
import email.utils
import re
import ssl
import time
import urllib.request
from collections.abc import Mapping
from datetime import UTC
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import httpx
import msgspec

from ..sdk.client.http import network_cause, tls_context

_SILENCE_SECONDS = 10.0
_MAX_ANSWER_BYTES = 65_536
_MAX_RETRY_AFTER_SECONDS = 600
# These say that the fault is in what was sent, so the same request will fail again.
_BAD_CONTENT_STATUSES = (400, 413, 422)


class Undelivered(Exception):
    """The other side did not take what was sent. The text is safe to log."""

    def __init__(self, cause: str, status: int | None = None, wait_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.status = status
        self.wait_seconds = wait_seconds  # how long it asks to be left alone

    @property
    def is_bad_content(self) -> bool:
        return self.status in _BAD_CONTENT_STATUSES


class Address(NamedTuple):
    url: str
    headers: Mapping[str, str]
    tls: ssl.SSLContext

    def __repr__(self) -> str:
        return "Address(…)"


def read_address(url: str) -> Address:
    """Returns an http(s):// URL's address, with any login moved to a header. Raises ValueError."""
    parts = urlsplit(url)
    is_plain = re.fullmatch(r"[!-~]+", url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not is_plain:
        raise ValueError
    headers = {"User-Agent": "Dueline"}
    if parts.username is not None:
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(credentials.encode()).decode()}"
    without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    try:
        httpx.URL(without_login)
    except httpx.InvalidURL:
        raise ValueError from None
    return Address(without_login, headers, tls_context(parts.scheme))


def call(address: Address, payload: object = None, *, reads_answer: bool = False) -> bytes:
    """Posts the payload as JSON, or makes a GET if there is none. It blocks, and raises Undelivered."""
    request = httpx.Request(
        "GET" if payload is None else "POST",
        address.url,
        headers={**address.headers, **({} if payload is None else {"Content-Type": "application/json"})},
        content=None if payload is None else msgspec.json.encode(payload),
        extensions={"timeout": httpx.Timeout(_SILENCE_SECONDS).as_dict()},
    )
    try:
        # A bare transport logs no URL and follows no redirect. A redirected POST would become a GET without
        # the payload, whose 200 would pass for a delivery.
        with httpx.HTTPTransport(address.tls, proxy=proxy_for(address.url)) as transport:
            response = transport.handle_request(request)
            if response.is_success:
                return next(response.iter_bytes(_MAX_ANSWER_BYTES), b"") if reads_answer else b""
    except httpx.TransportError as error:
        raise Undelivered(f"it could not be reached: {type(network_cause(error)).__name__}") from None
    seconds = min(retry_after_seconds(response) or 0.0, _MAX_RETRY_AFTER_SECONDS)
    raise Undelivered(f"it answered with HTTP status {response.status_code}", response.status_code, seconds)


def retry_after_seconds(response: httpx.Response) -> float | None:
    """Returns how long the other side asks to be left alone, which it gives in seconds or as a date."""
    text = response.headers.get("Retry-After", "")
    if re.fullmatch("[0-9]{1,9}", text):
        return float(text)
    try:
        until = email.utils.parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return max(0.0, until.replace(tzinfo=until.tzinfo or UTC).timestamp() - time.time())


def safe_cause(error: Exception) -> str:
    """Returns what a log may say of a failed call. The text of any other exception may quote the URL."""
    return str(error) if isinstance(error, Undelivered) else type(error).__name__


def proxy_for(url: str) -> str | None:
    """Returns the proxy for the URL's scheme. httpx would also take ALL_PROXY, which is often SOCKS."""
    parts = urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    # A tunnel for HTTPS is asked for in plain HTTP, however the proxy's address is written.
    return proxy if "://" in proxy and parts.scheme == "http" else f"http://{proxy.rpartition('://')[2]}"
