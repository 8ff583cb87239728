"""`dueline list`, `describe` and `runs`."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, TypeVar

import typer

from ...messages.amounts import counted
from ...messages.celery_tasks import DEFAULT_CELERY_QUEUE
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import ALL_NAMESPACES, schedule_key
from ...messages.plain_words import cause_words, state_words
from ...messages.protocols import CAPABILITIES
from ...messages.replies import RelatedSchedule
from ...messages.scalars import tidy
from ...sdk import Description, RunRecord, ScheduleSummary
from ..completion import NameArgument, schedule_names
from ..connection import Target, online
from ..options import JsonOption, LabelOption, labels_of, option, switch
from ..output import as_written, local_time, print_json, print_table
from ..periods import DuringOption, SinceOption, UntilOption, period_of
from ..progress import read_all
from ..steps import MAX_STEPS_SHOWN, last_line, print_step_definitions, progress_of, step_rows, took
from .window import window_words

Item = TypeVar("Item")

_RUNS_DESCRIBED = 10
_RELATED_DESCRIBED = 20
_TIMES_DESCRIBED = 3
_TIME_KEYS = ("cron", "every", "calendar", "at")

LimitOption = Annotated[int, option("--limit", "N", "Most rows; 0 is all.", min=0)]


@online
def list_schedules(
    target: Target,
    label: LabelOption = None,
    state: Annotated[
        list[str] | None,
        option(
            "--state",
            None,
            "active, paused, exhausted or idle. May be repeated.",
            envvar="DUELINE_LIST_STATE",
        ),
    ] = None,
    limit: LimitOption = 0,
    as_json: JsonOption = False,
) -> None:
    """List schedules by name."""
    with target.client() as client:
        found = client.iter_schedules(labels=labels_of(label), state=state, limit=_page_size(limit))
        schedules = _first(limit, found)
    if as_json:
        print_json(schedules)
    elif schedules:
        columns = ("Schedule", "State", "When", "Next", "Queue", "Labels")
        print_table(columns, (_schedule_row(each, target) for each in schedules))
    else:
        print("No schedules.")


@online
def describe(target: Target, name: NameArgument, as_json: JsonOption = False) -> None:
    """Show a schedule's definition, its state, and what is running or waiting."""
    with target.client() as client:
        found = client.describe(name)
    if as_json:
        print_json(found)
        return
    print_table(("Schedule", schedule_key(found.namespace, found.schedule)), _facts(found))
    if keys := [(key, as_written(value)) for key, value in found.definition.items() if key != "steps"]:
        print()
        print_table(("Key", "Value"), keys)
    if steps := found.definition.get("steps"):
        print()
        print_step_definitions(steps)
    if open_runs := found.running + found.buffer:
        print()
        _print_runs(open_runs[:_RUNS_DESCRIBED], MAX_STEPS_SHOWN)
        if len(open_runs) > _RUNS_DESCRIBED:
            print(f"and {len(open_runs) - _RUNS_DESCRIBED:,} more")


@online
def runs(
    target: Target,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One schedule.", autocompletion=schedule_names)
    ] = None,
    label: LabelOption = None,
    state: Annotated[
        list[str] | None,
        option("--state", None, "Such as failed or missed. May be repeated.", envvar="DUELINE_RUNS_STATE"),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    during: DuringOption = None,
    limit: LimitOption = 50,
    steps: Annotated[bool, switch("--steps", "Give each step a line beneath its run.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the ledger, newest first. Times bound the nominal time, and are local without an offset."""
    period = period_of(since, until, during, datetime.now().astimezone())
    first, last = (moment and max(0.0, moment.timestamp()) for moment in period)
    with target.client() as client:
        found = client.iter_runs(
            schedule=name,
            labels=labels_of(label),
            state=state and [each.replace(" ", "_") for each in state],  # as the table writes it
            since=first,
            until=last,
            limit=_page_size(limit),
        )
        records = _first(limit, found)
        if name is not None and not records:
            client.describe(name)  # a misspelt name should not look like a quiet schedule
    if as_json:
        print_json(records)
    elif records:
        _print_runs(records, None if steps else 0)
    else:
        print("No runs.")


def _page_size(limit: int) -> int:
    return min(limit + 1, MAX_PAGE_ITEMS) if limit else MAX_PAGE_ITEMS


def _first(limit: int, items: Iterator[Item]) -> list[Item]:
    found = read_all("Reading", islice(items, limit or None))
    if limit and next(items, None) is not None:
        print(f"There are more than {limit:,}; --limit 0 shows all.", file=sys.stderr)
    return found


def _schedule_row(summary: ScheduleSummary, target: Target) -> tuple[object, ...]:
    name, definition = summary.schedule, summary.definition
    return (
        schedule_key(summary.namespace, name) if target.namespace == ALL_NAMESPACES else name,
        summary.state,
        _when(definition),
        summary.next_times[0] if summary.next_times and (summary.paused_until or not summary.paused) else "-",
        _queues(definition),
        " ".join(f"{key}={value}" for key, value in definition.get("labels", {}).items()),
    )


def _queues(definition: Mapping[str, Any]) -> str:
    jobs = [{**definition, **step} for step in definition.get("steps", {"": {}}).values()]
    first, *rest = dict.fromkeys(str(job.get("queue") or _default_queue(job)) for job in jobs)
    return f"{first} and {len(rest):,} more" if rest else first


def _default_queue(definition: Mapping[str, Any]) -> str:
    protocol: Any = tidy(definition.get("protocol", "")).lower()
    is_celery = protocol in CAPABILITIES and CAPABILITIES[protocol].uses_celery_messages
    return DEFAULT_CELERY_QUEUE if is_celery else "default"


def _when(definition: Mapping[str, Any]) -> str:
    parts = []
    for key in _TIME_KEYS:
        if written := definition.get(key):
            first, *rest = written if isinstance(written, list) else [written]
            shown = first if isinstance(first, str) else as_written(first)
            parts.append(f"{key} {shown}" + (f" and {len(rest):,} more" if rest else ""))
    zone = f" ({definition['timezone']})" if "timezone" in definition else ""
    return ", ".join(parts) + zone if parts else "when triggered"


def _facts(found: Description) -> Iterator[tuple[str, object]]:
    info = found.info
    state = f"paused until {local_time(found.paused_until)}" if found.paused_until else found.state
    yield "State", f"{state}: {found.note}" if found.note else state
    if found.paused_by:
        yield "Paused by", found.paused_by
    yield from (("Earlier note", note) for note in found.earlier_notes)
    for window in found.windows:
        yield "Window", f"{window.window} {window_words(window)}"
    if found.upstreams:
        yield "Upstreams", _related(found.namespace, found.upstreams)
    if found.dependants:
        yield "Dependants", _related(found.namespace, found.dependants)
    if found.next_times:
        times = ", ".join(map(local_time, found.next_times[:_TIMES_DESCRIBED]))
        yield "Next, if resumed" if found.paused and not found.paused_until else "Next", times
    if found.remaining_actions is not None:
        yield "Actions left", found.remaining_actions
    yield (
        "So far",
        f"{info.action_count:,} started, {info.overlap_skipped:,} skipped for overlap, "
        f"{info.missed_catchup_window:,} missed, {info.buffer_dropped:,} dropped at a full buffer",
    )
    for each in found.backfills:
        span = f"{local_time(each.from_time)} to {local_time(each.to_time)}"
        yield "Backfill", f"{each.backfill_id}: {span}, {each.buffered:,} buffered so far"
    if found.defined_by:
        yield "Last put by", found.defined_by
    yield "Conflict token", str(found.conflict_token)


def _related(namespace: str, schedules: Sequence[RelatedSchedule]) -> str:
    names = [
        schedule_key(each.namespace, each.schedule).removeprefix(f"{namespace}/")
        + ("" if each.exists else " (does not exist)")
        for each in schedules[:_RELATED_DESCRIBED]
    ]
    more = len(schedules) - len(names)
    return ", ".join(names) + f" and {more:,} more" * (more > 0)


def _print_runs(records: Sequence[RunRecord], step_limit: int | None) -> None:
    """Prints runs, each with up to so many of its steps beneath it."""
    rows: list[tuple[object, ...]] = []
    for run in records:
        state, duration = state_words(run.state, run.reason), took(run.start_time, run.close_time)
        rows.append((run.run_id, state, run.start_time or "-", duration, _detail(run)))
        if step_limit != 0:
            rows += ((f"  {name}", *rest) for name, *rest in step_rows(run.steps, step_limit))
    print_table(("Run", "State", "Started", "Took", "Detail"), rows, right=("Took",))


def _detail(run: RunRecord) -> str:
    parts = (
        run.count > 1 and f"{run.count:,} due times",
        run.try_number > 1 and f"try {run.try_number}",
        run.requested_by and f"asked for by {run.requested_by}",
        run.stopped_by and f"{'skipped' if run.state == 'skipped' else 'stopped'} by {run.stopped_by}",
        run.cause and f"cause: {cause_words(run.cause)}",
        run.cause == "upstream" and run.blocked_by and f"needed {run.blocked_by}",
        run.waiting_for and f"waits for {', '.join(f'{each.kind} {each.name}' for each in run.waiting_for)}",
        run.missing_upstream and f"without {counted(len(run.missing_upstream), 'upstream run')}",
        run.close_time is None and progress_of(run.steps),
        run.error and last_line(run.error),
    )
    return "; ".join(part for part in parts if part)
