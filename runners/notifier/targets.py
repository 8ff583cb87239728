"""Opens a URL as a target: a pager, another of Apprise's services, or a webhook. No error shows a URL."""

import functools
import inspect
import logging
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ...messages.errors import Refusal
from ...rules.paging.pages import DEFAULT_REMIND_SECONDS, Page
from ..outside_http import Address, Undelivered, call, read_address
from .pagers import PAGERS

if TYPE_CHECKING:
    from apprise import NotifyBase

# Chat services page a whole room for these, however the rest of the text is escaped.
_MENTION = re.compile(r"[!@](?=everyone|here|channel|[^\s>|]*[>|])")
_BAD_URL = (
    "is neither an http(s):// address nor a complete Apprise URL, such as slack://TOKEN/CHANNEL; "
    "it is not shown, since it may hold a secret"
)


class Target(NamedTuple):
    label: str  # what logs call it
    send: Callable[[Page], None]  # blocks, and raises Undelivered
    keeps_incidents: bool = False
    remind_seconds: float = DEFAULT_REMIND_SECONDS


def hide_library_logs() -> None:
    """Lets only Dueline's logs through, since Apprise and its libraries log URLs, tokens included."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(logging.Filter("dueline"))


def open_target(url: str, name: str, label: str) -> Target:
    """Returns the URL's target, or raises Refusal. `name` keeps its incidents apart from other targets'."""
    try:
        from apprise import Apprise, AppriseAsset
        from apprise.plugins import url_to_dict
    except ImportError:
        raise Refusal("notify needs Apprise: pip install 'dueline[notify]'", code="unavailable") from None
    # To enforce a time-out, newer versions send on one small pool, which a few hanging targets would fill.
    has_pool = "service_timeout" in inspect.signature(AppriseAsset).parameters
    asset = AppriseAsset(service_timeout=0) if has_pool else None
    try:
        # Apprise goes first, since it knows the https:// addresses that Slack and others hand out.
        if (service := Apprise.instantiate(url, asset)) is None:
            return Target(f"{label} (webhook)", functools.partial(_post, read_address(url)))
        label = f"{label} ({service.service_name})"
        if pager := PAGERS.get(str(service.secure_protocol)):
            parsed = url_to_dict(url)  # type: ignore[no-untyped-call]
            return Target(label, pager(service, parsed, name).send, keeps_incidents=True)
        return Target(label, functools.partial(_send_through_apprise, service))
    except Exception:  # each of Apprise's parsers fails in its own way
        raise Refusal(_BAD_URL) from None


def _send_through_apprise(service: "NotifyBase", page: Page) -> None:
    """Sends the whole page. If that fails and it is over the service's limit, it sends the beginning."""
    from apprise import Apprise, NotifyFormat, NotifyType

    title, body = (_MENTION.sub("\\g<0>\u200b", text) for text in (page.title, page.body))
    # Half, since the title may count towards the limit, and escaping makes text longer.
    is_long = len(title) + len(body) > service.body_maxlen > 0
    for text in (body, f"{body[: service.body_maxlen // 2]}…") if is_long else (body,):
        # Saying that it is text makes Apprise escape it for a service that takes HTML or Markdown.
        if Apprise(service).notify(text, title, NotifyType(page.severity), body_format=NotifyFormat.TEXT):
            return
    raise Undelivered("Apprise could not deliver it; `apprise -vv -b test URL` shows why")


def _post(address: Address, page: Page) -> None:
    added = {"title": page.title, "body": page.body, "severity": page.severity, "action": page.action}
    call(address, {**page.notice, **added, "incident_key": page.incident})
