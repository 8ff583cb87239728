"""Sends a test page and its all-clear, for `dueline notify --test`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ...rules.paging.pages import Action, Page, Severity
from ..outside_http import safe_cause
from .targets import Target


def _page(action: Action, severity: Severity, title: str, body: str) -> Page:
    return Page("test", action, severity, title, body, {"type": "TEST", "message": body})


_PAGES = (
    _page(
        "open", "failure", "Test page from Dueline", "Someone ran `dueline notify --test`. Nothing is wrong."
    ),
    _page("close", "success", "All clear: the test is over", "This closes the test page."),
)


def send_test_pages(targets: Sequence[Target]) -> list[str | None]:
    """Tries all targets at once, and returns for each why it failed, or None."""
    with ThreadPoolExecutor(max(1, len(targets))) as threads:
        return list(threads.map(_try, targets))


def _try(target: Target) -> str | None:
    for page in _PAGES:
        try:
            target.send(page)
        except Exception as error:
            return f"{'the page' if page.action == 'open' else 'the all-clear'} failed: {safe_cause(error)}"
    return None
