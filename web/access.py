"""Decides who may read and who may change, from the token, the cookie and the address."""

import hashlib
import hmac
import ipaddress
import time
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import Request

from ..messages.tokens import check_token

SESSION_SECONDS = 7 * 86_400

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Denied(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Rights(NamedTuple):
    may_read: bool
    may_change: bool


class Access:
    def __init__(self, token: str | None, listening_host: str) -> None:
        """Keeps a digest of the token. Raises Refusal for one that is too weak."""
        self._key = _digest(check_token(token)) if token else None
        self._is_on_loopback = _is_loopback(listening_host)

    @property
    def has_token(self) -> bool:
        return self._key is not None

    def limitation(self) -> str | None:
        """Returns what an operator should be told at the start if there is no token."""
        if self.has_token:
            return None
        served = "is read-only" if self._is_on_loopback else "serves only /healthz, /readyz and /metrics"
        return f"without --token or DUELINE_TOKEN, HTTP {served}"

    def is_token(self, offered: str) -> bool:
        # Digests, so that not even the length shows in the time taken.
        return self._key is not None and hmac.compare_digest(self._key, _digest(offered))

    def of_program(self, request: Request) -> Rights:
        """Returns an API request's rights. Cookies are ignored, so a browser lends it no authority."""
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        has_offered = scheme.lower() == "bearer"
        if has_offered and self.has_token and not self.is_token(offered.strip()):
            raise Denied(401, "the token is wrong")
        return self._rights(request, is_known=has_offered and self.has_token)

    def of_browser(self, request: Request) -> Rights:
        session = request.cookies.get(self.cookie_name, "")
        end, _, _ = session.partition(".")
        is_current = end.isascii() and end.isdigit() and len(end) < 12 and int(end) > time.time()
        is_signed = self.has_token and hmac.compare_digest(_digest(session), _digest(self._session(end)))
        return self._rights(request, is_known=is_current and is_signed)

    def require(self, rights: Rights, *, to_change: bool) -> None:
        if rights.may_change or (rights.may_read and not to_change):
            return
        need = "a change needs a token" if to_change else "reading from this address needs a token"
        if self.has_token:
            raise Denied(401, f"{need}: the node's --token or DUELINE_TOKEN")
        raise Denied(403, f"{need}, and this node was started without --token or DUELINE_TOKEN")

    @property
    def cookie_name(self) -> str:
        """Returns a name that differs between installations on one host, since cookies ignore ports."""
        return f"dueline_{self._signature('cookie name')[:4]}"

    def new_session(self) -> str:
        """Returns a signed cookie value, which reveals no token. Every node with this token accepts it."""
        return self._session(str(int(time.time()) + SESSION_SECONDS))

    def _session(self, end: str) -> str:
        return f"{end}.{self._signature(f'session until {end}')}"

    def _signature(self, text: str) -> str:
        return hmac.new(self._key or b"", _digest(text), hashlib.sha256).hexdigest()

    def _rights(self, request: Request, is_known: bool) -> Rights:
        # A page whose DNS name was rebound to 127.0.0.1 still sends that name as Host.
        is_local = (
            self._is_on_loopback
            and _is_loopback(_host_name(request.headers.get("host", "")))
            and not any(header in request.headers for header in _PROXY_HEADERS)
        )
        return Rights(may_read=is_known or is_local, may_change=is_known)


def refuse_other_sites(request: Request) -> None:
    """Raises Denied for a POST from another site's page. A page can forge neither of these headers."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        is_own = site in ("same-origin", "none")
    else:
        is_own = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_own:
        raise Denied(403, "a request from another site's page is refused")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
