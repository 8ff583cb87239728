"""Shows the deadlines of a period, and gives them as CSV with the columns of `dueline sla`."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from typing import NamedTuple

from msgspec.structs import astuple, replace
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ..definitions.named_days import days_named
from ..messages.commands import ListViolations, SlaReport
from ..messages.csv_text import REPORT_COLUMNS, csv_text, report_records
from ..messages.errors import Refusal, problems_of, quoted
from ..messages.identities import Scope
from ..messages.limits import MAX_PAGE_ITEMS
from ..messages.scalars import count_reader
from ..messages.violations import Violation
from ..queries.compliance import list_violations, list_zoned_violations, sla_report
from ..queries.deadline_totals import Compliance, Groups, Period, compliance, worst_groups
from ..queries.search import label_groupings, read_search
from .charts import draw_compliance
from .selections import Selections
from .site import Site, allowed, caller_of

_USUAL_DAYS = 30
_MAX_DAYS = 3_660
_ROWS_A_PAGE = 50
_FIRST_DAY = date(1970, 1, 1)
_LONG_DAYS = 93
_PATIENCE_SECONDS = 15.0
_TOO_SLOW = "This period takes too long to count for a page. Choose fewer days, one namespace or one label."


class _Question(NamedTuple):
    period: Period
    report: SlaReport
    violations: ListViolations
    namespaces: list[str]


class DeadlinePages:
    def __init__(self, site: Site, selections: Selections) -> None:
        self._site = site
        self._selections = selections

    def routes(self) -> list[Route]:
        pages = {
            "/deadlines": self._page,
            "/deadlines.csv": self._report,
            "/violations.csv": self._violations,
        }
        return [self._site.route(path, page, "read") for path, page in pages.items()]

    async def _page(self, request: Request) -> Response:
        site, selections, today = self._site, self._selections, today_of(self._site)
        try:
            period, report, violations, namespaces = await self._question(request)
            everything = replace(report, labels={}, since=None, until=None)
            groupings = await selections.read_totals(label_groupings, everything)
            totals, groups = await self._totals(report, period, today)
        except TimeoutError:
            form = {"namespace": report.namespace, "namespaces": namespaces, "groupings": groupings}
            return await site.render(request, "deadlines.html", 503, problem=_TOO_SLOW, is_slow=True, **form)
        except Refusal as refusal:
            if refusal.code != "invalid":
                raise
            place, namespaces = await selections.place(request)
            values = {"namespace": place["namespace"], "namespaces": namespaces, "groupings": []}
            return await site.render(request, "deadlines.html", 400, problem=str(refusal), **values)
        return await site.render(
            request,
            "deadlines.html",
            problem=None,
            namespace=report.namespace,
            namespaces=namespaces,
            groupings=groupings,
            first_day=period.first,
            last_day=period.last or max([today, *(each.day for each in totals.days)]),
            compliance=totals,
            chart=draw_compliance(totals.days) if totals.days else None,
            groups=groups,
            violations=await site.read(list_zoned_violations, violations, _readable(request)),
            command=shlex.join(_command(report, period)),
        )

    async def _totals(self, report: SlaReport, period: Period, today: date) -> tuple[Compliance, Groups]:
        """Raises TimeoutError if a long period takes too long. It is then still counted, for a reload."""
        selections, is_long = self._selections, ((period.last or today) - period.first).days >= _LONG_DAYS
        read = selections.read_long_totals if is_long else selections.read_totals
        async with asyncio.timeout(_PATIENCE_SECONDS if is_long else None):
            return await asyncio.gather(
                read(compliance, report, period, today), read(worst_groups, report, period, report.by)
            )

    async def _report(self, request: Request) -> Response:
        question = await self._question(request)
        report = await self._site.read_slowly(sla_report, question.report)
        text = await asyncio.to_thread(csv_text, chain([REPORT_COLUMNS], report_records(report)))
        return Response(text, media_type="text/csv", headers=_as_file("deadlines", question.period))

    async def _violations(self, request: Request) -> Response:
        question = await self._question(request)
        query = replace(question.violations, page=None, limit=MAX_PAGE_ITEMS)
        readable = _readable(request)
        # Read now, so that a store that fails gets a page of its own.
        first_page = await self._site.read(list_violations, query, readable)

        async def parts() -> AsyncIterator[str]:
            page = first_page
            yield csv_text([Violation.__struct_fields__])
            while True:
                yield await asyncio.to_thread(csv_text, map(astuple, page.items))
                if page.next_page is None:
                    return
                page = await self._site.read(list_violations, replace(query, page=page.next_page), readable)

        return StreamingResponse(parts(), 200, _as_file("violations", question.period), "text/csv")

    async def _question(self, request: Request) -> _Question:
        given = request.query_params
        place, namespaces = await self._selections.place(request)
        selection = allowed(request, SlaReport, place)
        words, labels = await self._selections.read(read_search, selection, given.get("label", ""))
        if words:
            raise Refusal(
                f"label: no schedule here has the label {quoted(' '.join(words))}; write name=value"
            )
        period = _period(given, today_of(self._site))
        until = period.last and f"{period.last}T23:59:59"
        fields = {**place, "labels": labels, "since": f"{period.first}T00:00:00", "until": until}
        return _Question(
            period,
            allowed(request, SlaReport, {**fields, "by": given.get("by", "")}),
            allowed(request, ListViolations, {**fields, "page": given.get("page"), "limit": _ROWS_A_PAGE}),
            namespaces,
        )


def today_of(site: Site) -> date:
    return datetime.fromtimestamp(site.reader.clock(), UTC).date()


def last_days(count: int, today: date) -> Period:
    return Period(today - timedelta(count - 1), None)


def _period(given: Mapping[str, str], today: date) -> Period:
    def days(name: str) -> tuple[date, date]:
        with problems_of(name):
            if found := days_named(given[name], today):
                return found
            raise Refusal(f'expected a date, a month or "last month", got {quoted(given[name])}')

    if given.get("since") or given.get("until"):
        first = days("since")[0] if given.get("since") else _FIRST_DAY
        last = days("until")[1] if given.get("until") else None
        if last and last < first:
            raise Refusal("until: is before the first day")
        return Period(first, last)
    if given.get("during"):
        return Period(*days("during"))
    with problems_of("days"):
        return last_days(count_reader(1, _MAX_DAYS)(given.get("days") or _USUAL_DAYS), today)


def _command(report: SlaReport, period: Period) -> Iterator[str]:
    """Yields the words of the command that prints the same figures."""
    yield from ("dueline", "sla", "report", f"--namespace={report.namespace}", f"--since={period.first}")
    options = {"until": period.last, "schedule": report.schedule, "by": report.by != "schedule" and report.by}
    yield from (f"--{name}={value}" for name, value in options.items() if value)
    yield from (f"--label={name}={value}" for name, value in report.labels.items())


def _readable(request: Request) -> Scope:
    return caller_of(request).principal.scope("read")


def _as_file(name: str, period: Period) -> dict[str, str]:
    days = f"{period.first}-to-{period.last}" if period.last else f"since-{period.first}"
    return {"content-disposition": f'attachment; filename="{name}-{days}.csv"'}
