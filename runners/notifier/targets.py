"""Sends an alarm through Apprise or a webhook. A URL may be secret, so no name or error here shows one."""

import base64
import functools
import logging
import re
import urllib.request
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

import httpx
import msgspec

from ...messages.errors import Refusal
from ...sdk.client.http import network_cause, tls_context
from .alarm_text import Alarm

if TYPE_CHECKING:
    from apprise import NotifyBase

_WEBHOOK_SECONDS = 10.0
# Chat services page a whole room for these, however the rest of the text is escaped.
_MENTION = re.compile(r"[!@](?=everyone|here|channel|[^\s>|]*[>|])")


class Undelivered(Exception):
    """A target did not take an alarm. The text is safe to log."""


class AlarmTarget(NamedTuple):
    name: str
    send: Callable[[Alarm], None]  # blocks, and raises Undelivered


def hide_library_logs() -> None:
    """Lets only Dueline's logs through, since Apprise and its libraries log URLs, tokens included."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(logging.Filter("dueline"))


def open_targets(urls: Sequence[str]) -> list[AlarmTarget]:
    """Returns a target for each distinct URL. Raises Refusal with the numbers of any bad ones."""
    try:
        from apprise import Apprise
    except ImportError:
        raise Refusal("notify needs Apprise: pip install 'dueline[notify]'", code="unavailable") from None
    targets, problems = [], []
    for number, url in enumerate(urls, start=1):
        if url in urls[: number - 1]:
            continue
        try:
            # Apprise goes first, since it knows the https:// addresses that Slack and others hand out.
            if (service := Apprise.instantiate(url)) is not None:
                name, send = str(service.service_name), functools.partial(_send_through_apprise, service)
            else:
                name, send = "webhook", functools.partial(_post, *_webhook(url))
        except Exception:  # each of Apprise's parsers fails in its own way
            problems.append(
                f"URL {number}: is neither an http(s):// address nor a complete Apprise URL, such as "
                "slack://TOKEN/CHANNEL; it is not shown, since it may hold a secret"
            )
        else:
            targets.append(AlarmTarget(f"URL {number} ({name})", send))
    if problems:
        raise Refusal(*problems)
    return targets


def _send_through_apprise(service: "NotifyBase", alarm: Alarm) -> None:
    from apprise import Apprise, NotifyFormat, NotifyType

    title, body = (_MENTION.sub("\\g<0>\u200b", text) for text in (alarm.title, alarm.body))
    # Saying that it is text makes Apprise escape it for a service that takes HTML or Markdown.
    if not Apprise(service).notify(body, title, NotifyType(alarm.severity), body_format=NotifyFormat.TEXT):
        raise Undelivered("Apprise could not deliver it; `apprise -vv -b test URL` shows why")


def _webhook(url: str) -> tuple[str, dict[str, str]]:
    """Returns a webhook's address and headers, or raises ValueError."""
    parts = urlsplit(url)
    is_plain = re.fullmatch(r"[!-~]+", url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not is_plain:
        raise ValueError
    headers = {"Content-Type": "application/json", "User-Agent": "Dueline"}
    if parts.username is not None:
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(credentials.encode()).decode()}"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), headers


def _post(address: str, headers: dict[str, str], alarm: Alarm) -> None:
    body = msgspec.json.encode({**alarm.notice, "title": alarm.title, "severity": alarm.severity})
    timeouts = {"timeout": httpx.Timeout(_WEBHOOK_SECONDS).as_dict()}
    request = httpx.Request("POST", address, headers=headers, content=body, extensions=timeouts)
    try:
        # A bare transport logs no URL and follows no redirect. A redirected POST would become a GET without
        # the alarm, whose 200 would pass for a delivery.
        with httpx.HTTPTransport(tls_context(request.url.scheme), proxy=_proxy_for(address)) as transport:
            response = transport.handle_request(request)
    except httpx.TransportError as error:
        raise Undelivered(f"it could not be reached: {type(network_cause(error)).__name__}") from None
    if not response.is_success:
        raise Undelivered(f"it answered with HTTP status {response.status_code}")


def _proxy_for(address: str) -> str | None:
    """Returns the proxy for the address's scheme. httpx would also take ALL_PROXY, which is often SOCKS."""
    parts = urlsplit(address)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    # A tunnel for HTTPS is asked for in plain HTTP, however the proxy's address is written.
    return proxy if "://" in proxy and parts.scheme == "http" else f"http://{proxy.rpartition('://')[2]}"
