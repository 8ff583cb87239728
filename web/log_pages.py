"""Shows one try's log a page at a time, and sends it whole as a file. `static/log.js` follows it."""

import asyncio
import re
from collections.abc import AsyncIterator

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ..messages.commands import ReadLog
from ..messages.errors import Refusal
from ..messages.log_text import HarmlessStream
from ..messages.logs import LogPage
from ..messages.states import OPEN_STATES
from ..queries.scoping import as_seen_by
from .log_lines import begins_midway, lines_of, whole_lines
from .site import Site, allowed, caller_of, number_in

_END_BYTES = 128 * 1024
_MAX_FILE_NAME_CHARACTERS = 150


def log_routes(site: Site) -> list[Route]:
    async def first_query(request: Request) -> tuple[ReadLog, LogPage]:
        """Returns the query for the one run or step that is meant, and the last byte of its log."""
        fields = {name: request.query_params.get(name) for name in ("run_id", "step")}
        query = allowed(
            request, ReadLog, fields | {"try_number": number_in(request, "try_number", 2**31 - 1)}
        )
        end = await site.read_log(replace(query, last_bytes=1))
        return replace(query, run_id=end.run_id, step=None), end

    async def show(request: Request) -> Response:
        given = request.query_params
        query, end = await first_query(request)
        token, where = given.get("page") or None, given.get("from")
        is_at_end = not token and (where == "end" or (where != "start" and end.state in OPEN_STATES))
        query = replace(query, follow=True, page=token, last_bytes=_END_BYTES if is_at_end else None)
        page = as_seen_by(caller_of(request).principal, await site.read_log(query))
        lines, held = await asyncio.to_thread(lines_of, page, given.get("held", ""))
        return await site.render(
            request,
            "log.html",
            page=page,
            lines=whole_lines(page, lines) if is_at_end else lines,
            held=held,
            begins_midway=begins_midway(page),
            is_at_end=is_at_end,
            chosen_try=query.try_number,
        )

    async def download(request: Request) -> Response:
        query, end = await first_query(request)
        name = re.sub(r"[^A-Za-z0-9.-]+", "_", f"{end.run_id} {end.step or ''}")[-_MAX_FILE_NAME_CHARACTERS:]
        return StreamingResponse(
            whole(replace(query, try_number=end.try_number)),
            media_type="text/plain",
            headers={
                "content-disposition": f'attachment; filename="{name.strip("_.-")}_try{end.try_number}.log"'
            },
        )

    async def whole(query: ReadLog) -> AsyncIterator[str]:
        stream, has_more = HarmlessStream(), True
        while has_more:
            try:
                page = await site.read_log(query)
            except Refusal as refusal:
                # The status has been sent, so only the file itself can say that it is not whole.
                yield f"\n[... the rest is missing: {refusal} ...]\n"
                return
            yield await asyncio.to_thread(stream.feed, page.text)
            query, has_more = replace(query, page=page.next_page), page.more
        yield stream.finish()

    return [site.route("/log", show, "read"), site.route("/log/download", download, "read")]
