"""Shows one due time, and the shards."""

import asyncio
import contextlib

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import (
    ReadLog,
    Shards,
    Why,
)
from ..messages.errors import Refusal, located
from ..messages.logs import LogPage
from ..messages.scalars import count_reader
from ..queries import dashboard
from ..queries.scoping import as_seen_by
from ..queries.shards import list_shards
from ..sdk import AsyncClient, BrokerError, DuelineError
from ..sdk.client.relay import Relay
from .charts import draw_runs
from .log_lines import TAIL_BYTES, lines_of, tail_of
from .site import Site, allowed, caller_of

_BROKER_PATIENCE_SECONDS = 1.0
_LOG_PATIENCE_SECONDS = 5.0


class Pages:
    def __init__(self, site: Site, client: AsyncClient, relay: Relay) -> None:
        self._relay = relay
        self._site = site
        self._client = client

    def routes(self) -> list[Route]:
        pages = {
            "/why": self._why,
            "/log": self._log,
            "/shards": self._shards,
        }
        return [self._site.route(path, page, "read") for path, page in pages.items()]

    async def _why(self, request: Request) -> Response:
        query, viewer = allowed(request, Why, request.query_params), caller_of(request).principal
        run = await self._site.read(
            dashboard.why_from_store, query, self._site.reader.clock(), viewer.scope("read")
        )
        if run.state == "queued" and not self._site.why_not_ready():
            with contextlib.suppress(TimeoutError, DuelineError, BrokerError):
                async with asyncio.timeout(_BROKER_PATIENCE_SECONDS):
                    run = await self._site.client_of(viewer, self._relay).why(run_id=run.run_id)
        drawing = draw_runs([run], with_deadlines=False)
        log = await self._end_of_log(run.run_id) if run.run_id else None
        tail = tail_of(log) if isinstance(log, LogPage) else None
        return await self._site.render(request, "why.html", run=run, drawing=drawing, log=log, tail=tail)

    async def _end_of_log(self, run_id: str) -> LogPage | str:
        """Returns the end of a run's log, or why it cannot be read."""
        try:
            async with asyncio.timeout(_LOG_PATIENCE_SECONDS):
                return await self._site.read_log(ReadLog(run_id=run_id, last_bytes=TAIL_BYTES))
        except (TimeoutError, Refusal) as error:
            return str(error) or "the store of logs has not answered yet"

    async def _log(self, request: Request) -> Response:
        fields: dict[str, object] = {name: request.query_params.get(name) for name in ("run_id", "page")}
        if number := request.query_params.get("try_number"):
            try:
                fields["try_number"] = count_reader(1, 2**31 - 1)(number)
            except Refusal as refusal:
                raise Refusal(*located("try_number", refusal)) from None
        page = await self._site.read_log(allowed(request, ReadLog, fields))
        page = as_seen_by(caller_of(request).principal, page)
        lines = await asyncio.to_thread(lines_of, page)
        return await self._site.render(request, "log.html", page=page, lines=lines)

    async def _shards(self, request: Request) -> Response:
        allowed(request, Shards, {})
        cluster = await self._site.read(list_shards, self._site.reader.clock())
        return await self._site.render(request, "shards.html", shards=cluster.items, cluster=cluster)
