"""The dashboard's own reads, on both stores."""

import asyncio
import threading
from datetime import UTC, date, datetime
from itertools import product
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from starlette.requests import Request

from dueline.messages.commands import ListRuns, ListSchedules, SlaReport, Why
from dueline.queries import dashboard
from dueline.queries.compliance import sla_report
from dueline.queries.deadline_totals import Period, compliance, worst_groups
from dueline.queries.schedule_detail import schedule_detail
from dueline.queries.search import read_search
from dueline.web import deadline_pages
from dueline.web.access import Access
from dueline.web.deadline_pages import last_days
from dueline.web.selections import Selections
from dueline.web.site import Site, checked
from dueline.web.store_reads import ReadCache
from tests.actors.janitor.helpers import prune_at
from tests.support.world import World
from tests.support.world_clock import DAY, HOUR, at, since_origin
from tests.web.helpers import BEARER, TOKEN

EVERYTHING = ListSchedules(namespace="*")


@pytest.fixture(params=["sqlite", "postgres"])
def world(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with World(tmp_path, store_url=url) as world:
        yield world


def detail_of(world, **listing):
    query = ListRuns(schedule="job", **listing)
    return dashboard.Reader(world.store).read(schedule_detail, query, "", world.clock.now, None)


def test_searches_and_totals(world):
    world.put("Über_100%!", every="3h")
    world.put("uberx100x", every="5h", paused=True)
    world.put("gone", every="1h")
    world.command("delete_schedule", "gone")
    world.put("idle", namespace="uber")
    world.put("load", every="1h", sla={"expected_end_time": "+10m"})
    world.advance_to(HOUR)
    world.complete(world.last_start())
    world.advance_to(2.5 * HOUR, stride=300)
    read, now = dashboard.Reader(world.store).read, world.clock.now

    def found(*words):
        return [row.summary.schedule for row in read(dashboard.search, EVERYTHING, list(words), now).items]

    assert found("UBER") == ["uberx100x"]
    assert found("ÜBER") == found("_100") == found("100%") == found("!", "ber") == ["Über_100%!"]
    assert found("gone") == found("' OR 1=1 --") == []
    assert read(dashboard.count_schedules, EVERYTHING, []) == {"active": 2, "paused": 1, "idle": 1}

    world.put("sooner", every="10m", namespace="uber")
    coming = read(dashboard.upcoming, EVERYTHING, 3, now)
    assert [since_origin(each.time) for each in coming] == [9_600, 3 * HOUR, 3 * HOUR]
    assert {each.row.summary.schedule: each.row.latest_states for each in coming}["load"] == [
        "succeeded",
        "queued",
    ]
    today = datetime.fromtimestamp(now, UTC).date()
    totals = read(compliance, EVERYTHING, last_days(7, today), today)
    assert [day[1:] for day in totals.days] == [(0, 0)] * 6 + [(1, 1)]
    assert totals.causes == [("no_worker", 1)]
    worst = read(worst_groups, EVERYTHING, last_days(7, today), "schedule")
    assert worst.items == [("default/load", 1, 1)]


def test_totals_agree_with_the_report_for_any_grouping_and_scope(world):
    nightly = {"cron": "0 2 * * *", "overlap": "allow_all", "sla": {"expected_end_time": "03:00"}}
    for namespace, labels in {"a": {"team": "x"}, "a-b": {"team": "x"}, "b": {}}.items():
        world.put("job", namespace, labels=labels, **nightly)
    for day in range(3):
        world.advance_to(day * DAY + 2 * HOUR, stride=DAY)
        for start in world.take_starts():
            world.complete(start, "failed" if (start.namespace, day) in {("a", 1), ("b", 2)} else "succeeded")
        world.advance(2 * HOUR, stride=HOUR)
    read, period = dashboard.Reader(world.store).read, Period(date(2030, 1, 8), date(2030, 1, 9))
    days = {"namespace": "*", "since": "2030-01-08T00:00:00", "until": "2030-01-09T23:59:59"}
    scopes = [(None, 6), (["a", "b"], 4), (["a", *(f"n{n}" for n in range(30))], 2), ([], 0)]
    for (namespaces, due), by in product(scopes, ("schedule", "namespace", "day", "label:team")):
        query = replace(checked(SlaReport, days | {"by": by}), namespaces=namespaces)
        report = {(each.group, each.met, each.breached) for each in read(sla_report, query).groups}
        assert set(read(worst_groups, query, period, by).items) == report
        totals = read(compliance, query, period, date(2030, 1, 9))
        assert (totals.met + totals.breached, totals.breached) == (due, sum(row[2] for row in report))


def test_a_search_takes_any_case_a_namespace_and_labels_with_spaces(world):
    world.put("Übersicht", labels={"owner": "Anna Müller", "cost centre": "7"})
    world.put("payroll", "billing", labels={"owner": "Anna"})
    read = dashboard.Reader(world.store).read

    def found(typed, selection=EVERYTHING):
        words, labels = read(read_search, selection, typed)
        rows = read(dashboard.search, replace(selection, labels=labels), words, world.clock.now)
        return [row.summary.schedule for row in rows.items]

    for typed in (
        *("übersicht", "ÜBERSICHT", "u\u0308bersicht", "cost centre=7", "sicht owner=Anna Müller"),
        *("owner=Anna Müller", "OWNER=anna müller über", 'owner="Anna Müller"'),
    ):
        assert found(typed) == ["Übersicht"], typed
    for typed in ("billing/payroll", "Billing/", "owner=Anna", "owner=Anna pay"):
        assert found(typed) == ["payroll"], typed
    assert found("owner=Nobody") == found("owner=Anna Müller", ListSchedules(namespace="billing")) == []


def test_a_long_backfill_counts_the_runs_that_it_has_yet_to_make(world):
    world.put(every="1h", paused=True)
    world.backfill(-70 * HOUR, -HOUR)
    for closed in range(70):
        if closed in (0, 1, 25, 69):
            [progress] = detail_of(world).backfills
            assert (progress.closed, progress.sent, progress.total) == (closed, 1, 70)
        world.complete(world.last_start())
    assert detail_of(world).backfills == []


def test_a_deleted_schedule_s_violation_leads_to_its_due_time(world):
    world.put(cron="0 2 * * *", sla={"expected_end_time": "03:00"})
    world.advance_to(4 * HOUR, stride=HOUR)
    world.complete(world.last_start())
    world.command("delete_schedule", note="replaced")
    world.advance(DAY, stride=DAY)
    detail = detail_of(world)
    assert (detail.description.state, detail.deletion.start.note) == ("deleted", "replaced")
    [(violation, _)] = detail.violations.items
    question = checked(Why, {"schedule": "job", "time": violation.nominal_time.isoformat()})
    assert dashboard.why_from_store(world.store, question, world.clock.now, None).state == "succeeded"


def test_a_finished_schedule_that_was_removed_keeps_its_runs(world):
    world.put(at=at(HOUR))
    world.advance_to(HOUR, stride=HOUR)
    world.complete(world.last_start())
    prune_at(world, 9 * DAY)
    detail = detail_of(world)
    assert detail.deletion.start.note == "finished, and idle for 7 days"
    assert [run.state for run in detail.runs.items] == ["succeeded"]


def test_each_pause_is_on_one_page_of_the_runs_with_its_due_times(world):
    world.put(every="1h", overlap="allow_all")
    for hour in (2, 8):
        world.advance_to((hour + 0.5) * HOUR, stride=HOUR / 2)
        world.command("pause", note=f"after {hour}")
        world.advance_to((hour + 3.5) * HOUR, stride=HOUR / 2)
        world.command("resume")
    world.advance_to(12.5 * HOUR, stride=HOUR / 2)
    for limit in (1, 2, 3, 20):
        pages = [detail_of(world, limit=limit)]
        while pages[-1].runs.next_page:
            pages.append(detail_of(world, limit=limit, page=pages[-1].runs.next_page))
        spans = [(span.start.note, span.due_times) for page in pages for span in page.spans]
        assert spans == [("after 8", 3), ("after 2", 3)], limit


def test_a_period_that_takes_too_long_says_what_to_do_and_holds_up_no_other(tmp_path, monkeypatch):
    may_end = threading.Event()

    def slow_for_a_year(store, query, period, today):
        if (today - period.first).days > 300:
            may_end.wait()
        return compliance(store, query, period, today)

    async def ask(site):
        route = deadline_pages.DeadlinePages(site, Selections(site)).routes()[0]
        headers = [(name.encode(), value.encode()) for name, value in BEARER.items()]
        scope = {"type": "http", "method": "GET", "path": route.path, "headers": headers}
        try:
            # More of them than there are threads for pages.
            queries = [f"days={days}".encode() for days in (365, 366, 367, 368, 30)]
            return [await route.endpoint(Request(scope | {"query_string": each})) for each in queries]
        finally:
            may_end.set()
            await site.aclose()

    monkeypatch.setattr(deadline_pages, "compliance", slow_for_a_year)
    monkeypatch.setattr(deadline_pages, "_PATIENCE_SECONDS", 0.01)
    with World(tmp_path) as world:
        pages = asyncio.run(ask(Site(dashboard.Reader(world.store), Access(TOKEN, "0.0.0.0"), lambda: None)))
    assert [page.status_code for page in pages] == [503, 503, 503, 503, 200]
    assert b"Choose fewer days" in pages[0].body
    assert b'href="/deadlines.csv?days=365"' in pages[0].body


def test_a_slow_answer_is_shared_and_reused_and_a_failure_is_not(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("dueline.web.store_reads.time", clock)
    answers = iter([1, 0, 2])

    async def read():
        clock.now += 1
        return 2 // next(answers)

    async def ask():
        reads = ReadCache()
        assert await asyncio.gather(reads.get("key", read), reads.get("key", read)) == [2, 2]
        clock.now += 19
        assert await reads.get("key", read) == 2
        clock.now += 2
        with pytest.raises(ZeroDivisionError):
            await reads.get("key", read)
        assert await reads.get("key", read) == 1

    asyncio.run(ask())
