"""Holds what a node is told about its port: its own token, its address and its proxy."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import Request

from ..messages.tokens import check_token
from .trusted_proxy import TrustedProxy

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Denied(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Access:
    def __init__(self, token: str | None, listening_host: str, proxy: TrustedProxy | None = None) -> None:
        """Keeps a digest of the token. Raises Refusal for one that is too weak."""
        self._key = _digest(check_token(token)) if token else None
        self._is_on_loopback = _is_loopback(listening_host)
        self._proxy = proxy

    @property
    def has_token(self) -> bool:
        return self._key is not None

    def limitation(self) -> str | None:
        """Returns what an operator should be told at the start if there is no token."""
        if self.has_token or self._proxy:
            return None
        served = "is read-only" if self._is_on_loopback else "serves only /healthz, /readyz and /metrics"
        return f"without --token or DUELINE_TOKEN, HTTP {served}, except to a token of `dueline token create`"

    def is_token(self, offered: str) -> bool:
        # Digests, so that not even the length shows in the time taken.
        return self._key is not None and hmac.compare_digest(self._key, _digest(offered))

    def name_from_proxy(self, request: Request) -> str | None:
        return self._proxy.name_in(request) if self._proxy else None

    def is_local(self, request: Request) -> bool:
        """Says whether a request may read without a token. Behind a trusted proxy, none may."""
        # A page whose DNS name was rebound to 127.0.0.1 still sends that name as Host.
        return (
            self._is_on_loopback
            and self._proxy is None
            and _is_loopback(_host_name(request.headers.get("host", "")))
            and not any(header in request.headers for header in _PROXY_HEADERS)
        )

    def lacks_token(self, *, to_change: bool) -> Denied:
        need = "a change needs a token" if to_change else "reading from this address needs a token"
        if self.has_token:
            return Denied(401, f"{need}: the node's DUELINE_TOKEN, or one from `dueline token create`")
        without = "this node was started without --token or DUELINE_TOKEN"
        return Denied(403, f"{need} from `dueline token create`, since {without}")

    @property
    def cookie_name(self) -> str:
        """Returns a name that differs between installations on one host, since cookies ignore ports."""
        return f"dueline_{self.signature('cookie name')[:4]}"

    def signature(self, text: str) -> str:
        return hmac.new(self._key or b"", _digest(text), hashlib.sha256).hexdigest()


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
