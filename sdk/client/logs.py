"""Reads a run's log page by page, and waits for more while following it."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from ...messages.logs import LogPage
from ..errors import Invalid
from .commands import Sender
from .replies import read_result

_POLL_SECONDS = 0.5


async def log_page(sender: Sender, fields: Mapping[str, object]) -> LogPage:
    try:
        return read_result(await sender.send({"type": "read_log", **fields}), LogPage)
    except Invalid as error:
        if str(error).startswith('type: "read_log" is unknown'):
            raise Invalid("the node that answered is of a release without logs; upgrade every node") from None
        raise


async def log_pages(sender: Sender, fields: Mapping[str, object], follow: bool) -> AsyncIterator[LogPage]:
    """Yields the first page, each later one that has parts, and the last."""
    token = None
    while True:
        page = await log_page(sender, {**fields, "follow": follow, "page": token})
        is_last = page.complete or not (page.more or follow)
        if page.parts or token is None or is_last:
            yield page
        if is_last:
            return
        token = page.next_page
        if not page.more:
            await asyncio.sleep(_POLL_SECONDS)
