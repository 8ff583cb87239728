"""Reads what each of the dashboard's pages shows, and renders it."""

import asyncio
import contextlib
from collections import Counter

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.commands import (
    Backfill,
    Describe,
    ListRuns,
    ListSchedules,
    ListViolations,
    ReadLog,
    Shards,
    Why,
)
from ..messages.errors import Refusal, located, unknown
from ..messages.identities import Principal, Scope
from ..messages.logs import LogPage
from ..messages.names import ALL_NAMESPACES
from ..messages.scalars import count_reader, printable
from ..queries import dashboard
from ..queries.backfill_preview import preview_backfill
from ..queries.compliance import list_violations
from ..queries.runs import list_runs
from ..queries.scoping import as_seen_by
from ..queries.shards import list_shards
from ..sdk import AsyncClient, BrokerError, Diagnosis, DuelineError, Page
from ..sdk.client.relay import Relay
from .charts import draw_compliance, draw_runs
from .log_lines import TAIL_BYTES, lines_of, tail_of
from .site import Site, allowed, caller_of, checked
from .store_reads import ReadCache

_PERIODS = ("7", "30", "90")

_OVERVIEW_ROWS = 8
_RUNS_A_PAGE = 20
_ROWS_A_PAGE = 50
_MAX_SEARCH_CHARACTERS = 300
_BROKER_PATIENCE_SECONDS = 1.0
_LOG_PATIENCE_SECONDS = 5.0
_DIAGNOSIS_LASTS_SECONDS = 90.0


class Pages:
    def __init__(self, site: Site, client: AsyncClient, relay: Relay) -> None:
        self._site = site
        self._client = client
        self._relay = relay
        self._counts = ReadCache[Counter[str]]()
        self._compliance = ReadCache[dashboard.Compliance]()
        self._diagnoses = ReadCache[Diagnosis]()
        self._last_diagnoses: dict[Scope, Diagnosis] = {}

    def routes(self) -> list[Route]:
        pages = {
            "/": self._overview,
            "/schedules": self._schedules,
            "/schedule": self._schedule,
            "/backfill": self._backfill,
            "/why": self._why,
            "/log": self._log,
            "/deadlines": self._deadlines,
            "/shards": self._shards,
        }
        return [self._site.route(path, page, "read") for path, page in pages.items()]

    def notice_change(self) -> None:
        self._counts.forget()

    async def _overview(self, request: Request) -> Response:
        site, now = self._site, self._site.reader.clock()
        viewer, everything = caller_of(request).principal, {"namespace": ALL_NAMESPACES}
        schedules = allowed(request, ListSchedules, everything)
        diagnosis, counts, compliance = await asyncio.gather(
            self._diagnosis(viewer), self._count(schedules, []), self._totals(schedules, 7)
        )
        latest = allowed(request, ListRuns, {**everything, "limit": _OVERVIEW_ROWS})
        # A shard's figures are of all namespaces.
        shards = (await site.read(list_shards, now)).items if viewer.may("read", None) else []
        return await site.render(
            request,
            "overview.html",
            diagnosis=diagnosis,
            counts=counts,
            compliance=compliance,
            shards=shards,
            open_runs=sum((Counter(shard.open_runs) for shard in shards), Counter[str]()),
            upcoming=await site.read(dashboard.upcoming, schedules, _OVERVIEW_ROWS, now),
            latest=(await site.read(list_runs, latest)).items,
        )

    async def _schedules(self, request: Request) -> Response:
        given = request.query_params
        terms = printable(given.get("q", "")[:_MAX_SEARCH_CHARACTERS]).split()
        words = [term for term in terms if "=" not in term]
        labels = {name: value for name, equals, value in (t.partition("=") for t in terms) if equals}
        query = allowed(request, ListSchedules, _listing(request, "state") | {"labels": labels})
        counts, found = await asyncio.gather(
            self._count(query, words),
            self._site.read(dashboard.search, query, words, self._site.reader.clock()),
        )
        return await self._site.render(request, "schedules.html", counts=counts, found=found)

    async def _schedule(self, request: Request) -> Response:
        given = request.query_params
        subject = allowed(request, Describe, given)
        state = given.get("state", "").split() or None
        address = {"namespace": subject.namespace, "schedule": subject.schedule}
        query = allowed(
            request, ListRuns, {**address, "state": state, "page": given.get("page"), "limit": _RUNS_A_PAGE}
        )
        detail = await self._site.read(dashboard.schedule_detail, query, self._site.reader.clock())
        viewer = caller_of(request).principal
        runs = Page([as_seen_by(viewer, run) for run in detail.runs.items], detail.runs.next_page)
        detail = detail._replace(description=as_seen_by(viewer, detail.description), runs=runs)
        return await self._site.render(
            request,
            "schedule.html",
            **detail._asdict(),
            drawing=draw_runs(detail.runs.items),
            address=address,
        )

    async def _backfill(self, request: Request) -> Response:
        command = checked(Backfill, request.query_params)
        caller_of(request).principal.require("read", command.namespace, "a backfill's preview")
        preview = await self._site.read(preview_backfill, command, self._site.reader.clock())
        return await self._site.render(request, "backfill.html", command=command, preview=preview)

    async def _why(self, request: Request) -> Response:
        query = allowed(request, Why, request.query_params)
        run = await self._site.read(dashboard.why_from_store, query, self._site.reader.clock())
        if run.state == "queued" and not self._site.why_not_ready():
            with contextlib.suppress(TimeoutError, DuelineError, BrokerError):
                async with asyncio.timeout(_BROKER_PATIENCE_SECONDS):
                    run = await self._client.why(run_id=run.run_id)
        run = as_seen_by(caller_of(request).principal, run)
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

    async def _deadlines(self, request: Request) -> Response:
        period = request.query_params.get("days") or "30"
        if period not in _PERIODS:
            raise Refusal(f"days: {unknown(period, _PERIODS)}")
        fields = _listing(request, "schedule")
        query = allowed(request, ListViolations, fields)
        compliance = await self._totals(allowed(request, ListSchedules, fields), int(period))
        return await self._site.render(
            request,
            "deadlines.html",
            period=period,
            periods=[(days, f"{days} days", None) for days in _PERIODS],
            compliance=compliance,
            chart=draw_compliance(compliance.days),
            violations=await self._site.read(list_violations, query),
        )

    async def _shards(self, request: Request) -> Response:
        allowed(request, Shards, {})
        cluster = await self._site.read(list_shards, self._site.reader.clock())
        return await self._site.render(request, "shards.html", shards=cluster.items, cluster=cluster)

    async def _count(self, query: ListSchedules, words: list[str]) -> Counter[str]:
        key = (query.namespace, str(query.namespaces), *query.labels.items(), *words)
        return await self._counts.get(key, lambda: self._site.read(dashboard.count_schedules, query, words))

    async def _totals(self, query: ListSchedules, day_count: int) -> dashboard.Compliance:
        return await self._compliance.get(
            (query.namespace, str(query.namespaces), query.schedule, day_count),
            lambda: self._site.read(dashboard.compliance, query, day_count, self._site.reader.clock()),
        )

    async def _diagnosis(self, viewer: Principal) -> Diagnosis | str:
        """Returns the diagnosis, or why there is none. It needs live queues, so it comes by the broker."""
        if self._site.why_not_ready():
            return "The doctor cannot be asked until this node is ready."
        try:
            async with asyncio.timeout(_BROKER_PATIENCE_SECONDS):
                return await self._diagnoses.get(viewer.scope("read"), lambda: self._examine(viewer))
        except TimeoutError:
            last = self._last_diagnoses.get(viewer.scope("read"))
            is_recent = last and self._site.reader.clock() - last.time.timestamp() < _DIAGNOSIS_LASTS_SECONDS
            return last if last and is_recent else "The doctor is still looking."
        except (DuelineError, BrokerError) as error:
            return f"The doctor did not answer: {error}"

    async def _examine(self, viewer: Principal) -> Diagnosis:
        scope = viewer.scope("read")
        client = self._client if scope is None else self._site.client_of(viewer, self._relay)
        found = self._last_diagnoses[scope] = await client.doctor(namespace=ALL_NAMESPACES)
        return found


def _listing(request: Request, *names: str) -> dict[str, object]:
    given = request.query_params
    fields: dict[str, object] = {name: given.get(name) for name in ("page", *names)}
    return fields | {"namespace": given.get("namespace", "").strip() or ALL_NAMESPACES, "limit": _ROWS_A_PAGE}
