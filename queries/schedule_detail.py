"""Reads what the dashboard shows of one schedule, even if that has been deleted."""

from typing import NamedTuple

from msgspec.structs import replace

from ..definitions.english import spec_in_english
from ..messages.commands import ListRuns, ListViolations, Why
from ..messages.definition import Definition
from ..messages.diagnoses import Explanation
from ..messages.identities import Scope
from ..messages.names import key_of_id, parse_run_id, schedule_key
from ..messages.replies import Description, Page, RunRecord
from ..messages.states import STOPPED_STATES
from ..rules.runs.commands import no_such_schedule
from ..rules.runs.run_records import run_record
from ..store.store import Store
from .backfills import Progress, backfill_progress
from .compliance import ZonedViolation, list_zoned_violations
from .dashboard import why_from_store
from .inactive_spans import InactiveSpan, inactive_spans
from .open_runs import OpenRunList, list_open_runs
from .runs import list_runs
from .schedules import description_of

NOT_RUN_STATES = ["skipped", "missed", "cancelled", "terminated"]

_VIOLATIONS_SHOWN = 5
_MAX_PAGES_SEARCHED = 50


class ScheduleDetail(NamedTuple):
    description: Description
    definition: Definition
    spec: str
    runs: Page[Explanation]
    spans: list[InactiveSpan]  # those that begin among `runs`
    deletion: InactiveSpan | None
    open_runs: OpenRunList
    backfills: list[Progress]
    violations: Page[ZonedViolation]
    subject: RunRecord | None  # the run that a button has just been pressed for


def schedule_detail(
    store: Store, query: ListRuns, subject_id: str, now: float, readable: Scope
) -> ScheduleDetail:
    """`subject_id` may name a run or a backfill of this schedule, which is read even if it has ended."""
    namespace, name = query.namespace, query.schedule or ""
    key = schedule_key(namespace, name)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None:
        raise no_such_schedule(key)
    runs = _never_begun(store, query) if query.state == NOT_RUN_STATES else list_runs(store, query)
    explained = [
        why_from_store(store, Why(namespace=namespace, schedule=name, run_id=run.run_id), now, readable)
        for run in runs.items
    ]
    since, before = _time_of(runs.next_page), _time_of(query.page)
    has_spans = query.state in (None, NOT_RUN_STATES)
    deletions = (
        inactive_spans(store, schedule, None, None, now) if schedule.record.status == "deleted" else []
    )
    is_own = key_of_id(subject_id) == key and subject_id.isprintable()
    subject = store.ledger.load([subject_id]).get(subject_id) if is_own else None
    standing = ListViolations(namespace=namespace, schedule=name, state="standing", limit=_VIOLATIONS_SHOWN)
    return ScheduleDetail(
        description_of(store, schedule, now),
        schedule.definition,
        spec_in_english(schedule.definition.times, schedule.definition.jitter_seconds),
        Page(explained, runs.next_page),
        inactive_spans(store, schedule, since, before, now) if has_spans else [],
        next(iter(deletions), None),
        list_open_runs(store, query, 1),
        backfill_progress(store, schedule, [subject_id.rpartition("~")[2]] if is_own and not subject else []),
        list_zoned_violations(store, standing, readable),
        run_record(key, subject) if subject else None,
    )


def _time_of(page: str | None) -> int | None:
    run = parse_run_id(page or "")
    return run.nominal_time if run else None


def _never_begun(store: Store, query: ListRuns) -> Page[RunRecord]:
    """Returns a page without the runs that were stopped after a worker had begun them."""
    items: list[RunRecord] = []
    for _ in range(_MAX_PAGES_SEARCHED):
        page = list_runs(store, query)
        items += [run for run in page.items if not (run.state in STOPPED_STATES and _has_begun(run))]
        if len(items) > query.limit:
            return Page(items[: query.limit], items[query.limit - 1].run_id)
        if page.next_page is None:
            break
        query = replace(query, page=page.next_page)
    return Page(items, page.next_page)


def _has_begun(run: RunRecord) -> bool:
    return any((run.start_time, run.worker, *run.earlier_tries, *(s.start_time for s in run.steps.values())))
