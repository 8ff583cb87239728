"""Finds the run that a reader of logs means, and reads one page of its output."""

import functools
import math
import re
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from ..broker.topology import LOGS_QUEUE
from ..broker.transport import BrokerError
from ..definitions.asked_times import asked_time
from ..messages.commands import ReadLog
from ..messages.errors import Refusal, quoted
from ..messages.instants import LATEST_INSTANT, format_instant
from ..messages.logs import LogPage
from ..messages.names import format_run_id, name_of, parse_run_id, schedule_key
from ..rules.logs.model import Log
from ..rules.logs.reading import LATE_CHUNK_SECONDS, PageWriter, is_run_over, is_try_over
from ..rules.runs.model import Run, Schedule
from ..store.logs.log_store import LogStore
from ..store.store import Store
from .diagnosis.live_state import DepthOf
from .diagnosis.telling_step import telling_step
from .near_names import unknown_schedule
from .steps import named_step_id, step_ids

# A page ends with the segment that reaches this.
_PAGE_BYTES = 256 * 1024
_SEARCHED_RUNS = 40
_STEPS_A_PAGE = 100
# Begins a token that goes on through all the steps of a run.
_WHOLE_RUN = "w"
# How much longer a follower waits for the end of a log while the queue of logs has a backlog.
_BACKLOG_SECONDS = 120.0
_TOKEN = re.compile(r"(\d{1,10})\.(\d{1,18})\.(\d{1,17})\.([01])\.([01])\.(.+)", re.ASCII)


class _Position(NamedTuple):
    """Where a page begins. A try's number of 0 is before the first try that has output."""

    run_id: str
    try_number: int = 0
    log_id: int = 0
    offset: int = 0
    is_mid_line: bool = False
    # The page begins another execution of the try.
    is_repeat: bool = False

    def token(self) -> str:
        return ".".join([*(f"{number:d}" for number in self[1:]), self.run_id])


def read_log(store: Store, query: ReadLog, now: float, depth_of: DepthOf | None = None) -> LogPage:
    """Returns one page. It opens its own snapshots, so call it outside of any."""
    is_whole = (query.page or "").startswith(_WHOLE_RUN)
    # The ledger comes first, so that a run that is seen to be over has had its chance to send all.
    with store.snapshot():
        position = _position_of(query.page) if query.page else _Position(_run_id(store, query, now))
        run = _load(store, position.run_id)
        if run is not None and (step_id := _one_step(store, query, run)):
            position, run = _Position(step_id), _load(store, step_id)
        parent = _load(store, run.parent_id) if run and is_whole else run
        ids = list(step_ids(store, parent).values()) if parent and parent.step_count else []
    has_backlog = functools.cache(lambda: _has_backlog(depth_of))
    if parent is None or not ids:
        return _read_run(store, query, position, run, now, has_backlog)
    if query.try_number and not query.page:
        raise Refusal("try_number: applies to one step, so name the step too")
    if position.run_id not in ids:
        position = _beginning_of(store, ids[0])
    page = _read_steps(store, query, position, ids[ids.index(position.run_id) + 1 :], now, has_backlog)
    return replace(page, next_page=_WHOLE_RUN + page.next_page, complete=page.complete and not parent.is_open)


def _load(store: Store, run_id: str) -> Run | None:
    return store.ledger.load([run_id]).get(run_id)


def _one_step(store: Store, query: ReadLog, run: Run) -> str | None:
    """Returns the id of the step whose log is meant, unless that of the whole run is."""
    if query.page:
        return None
    if query.step is not None:
        return named_step_id(store, run, query.step)
    step = telling_step(store.ledger.with_steps(run)) if query.last_bytes else None
    return step.run_id if step else None


def _read_steps(
    store: Store,
    query: ReadLog,
    position: _Position,
    later_ids: list[str],
    now: float,
    has_backlog: Callable[[], bool],
) -> LogPage:
    """Reads a page of one step, and passes over those that have nothing more. A follower waits for each."""
    query = replace(query, page=position.token(), try_number=None)
    for count, next_id in enumerate([*later_ids, None], start=1):
        with store.snapshot():
            step = _load(store, position.run_id)
        page = _read_run(store, query, position, step, now, has_backlog)
        if next_id is None or page.more or (query.follow and not page.complete):
            break
        position = _beginning_of(store, next_id)
        if page.parts or count == _STEPS_A_PAGE:
            return replace(page, next_page=position.token(), more=True, complete=False)
    return page


def _beginning_of(store: Store, run_id: str) -> _Position:
    with store.logs.snapshot():
        return _Position(run_id, max(store.logs.tries(run_id), default=0))


def _read_run(
    store: Store,
    query: ReadLog,
    position: _Position,
    run: Run | None,
    now: float,
    has_backlog: Callable[[], bool],
) -> LogPage:
    is_backed_up = query.follow and not (run and run.is_open) and has_backlog()
    # Chunks that were sent after this may still be in the queue.
    heard_time = now - _BACKLOG_SECONDS if is_backed_up else now
    with store.logs.snapshot():
        tries = store.logs.tries(position.run_id)
        if not query.page:
            _check_exists(query, position.run_id, run, tries)
            position = position._replace(try_number=query.try_number or max(tries, default=0))
        if position.try_number == 0:
            position = position._replace(try_number=min(tries, default=0))
        return _read_page(store.logs, query, position, run, tries, heard_time)


def _has_backlog(depth_of: DepthOf | None) -> bool:
    try:
        depth = depth_of(LOGS_QUEUE) if depth_of else None
    except BrokerError:
        return False
    return depth is not None and depth.ready > 0


def _read_page(
    logs: LogStore, query: ReadLog, position: _Position, run: Run | None, tries: list[int], now: float
) -> LogPage:
    run_id, try_number = position.run_id, position.try_number
    executions = [log for log in logs.of_try(run_id, try_number) if log.id >= position.log_id]
    if executions and query.last_bytes and not query.page:
        executions = executions[-1:]
        offset = max(0, executions[0].size - query.last_bytes)
        position = position._replace(offset=offset)
    page, more = PageWriter(position.offset, position.is_mid_line), False
    log: Log | None = None
    if executions:
        log = executions[0]
        # The ids differ if the log that was being read has been pruned.
        if position.is_repeat or position.log_id not in (0, log.id):
            page.begin_again()
        segments, are_last = logs.segments(log, page.offset, _PAGE_BYTES)
        patient_after = now - LATE_CHUNK_SECONDS if query.follow else math.inf
        page.add(log, segments, are_last=are_last, patient_after=patient_after)
        position = _Position(run_id, try_number, log.id, page.offset, page.is_mid_line)
        more = not (are_last or page.is_waiting)

    complete = False
    if not (more or page.is_waiting):
        is_over = is_try_over(run, try_number, log, now)
        follows_retries = query.follow and query.try_number is None
        next_try = next((each for each in tries if each > try_number and follows_retries), None)
        if len(executions) > 1:
            position, more = position._replace(log_id=executions[1].id, offset=0, is_repeat=True), True
        elif is_over and next_try:
            position, more = _Position(run_id, next_try), True
        else:
            complete = is_over and (query.try_number is not None or is_run_over(run, try_number, now))
    return LogPage(
        run_id=run_id,
        try_number=try_number or (run.current_try.number if run else 1),
        tries=tries,
        state=run.state if run else None,
        parts=page.parts,
        next_page=position.token(),
        more=more,
        complete=complete,
        step=run.step if run else None,
    )


def _position_of(token: str) -> _Position:
    match = _TOKEN.fullmatch(token.removeprefix(_WHOLE_RUN))
    if match is None or parse_run_id(match[6]) is None:
        raise Refusal(f"page: expected the next_page of an earlier reply, got {quoted(token)}")
    return _Position(match[6], int(match[1]), int(match[2]), int(match[3]), match[4] == "1", match[5] == "1")


def _run_id(store: Store, query: ReadLog, now: float) -> str:
    if query.run_id is not None:
        if parse_run_id(query.run_id) is None:
            raise Refusal(f"run_id: expected the id of one run, got {quoted(query.run_id)}")
        return query.run_id
    key = schedule_key(query.namespace, query.schedule)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None:
        raise unknown_schedule(store, key)
    if query.time is None:
        return _latest_run(store, schedule).run_id
    time = asked_time(query.time, schedule.definition.times, now)
    automatic = format_run_id(key, time)
    # A time that was skipped or missed has no output, but a backfill of it has.
    runs = [
        *store.ledger.load([automatic]).values(),
        *store.inspection.manual_runs_at(key, time, _SEARCHED_RUNS),
    ]
    sent = [run for run in runs if run.dispatch_time is not None]
    return max(sent, key=lambda run: (not run.manual, run.dispatch_time)).run_id if sent else automatic


def _latest_run(store: Store, schedule: Schedule) -> Run:
    """Returns the run that was sent last, or else the one that is next to go."""
    record = schedule.record
    holders = store.ledger.load(filter(None, (record.holder, record.last_holder)))
    newest = islice(store.inspection.runs_back_from(record.key, int(LATEST_INSTANT)), _SEARCHED_RUNS)
    runs = [*holders.values(), *newest]
    # A watched job's run counts as sent from its due time, whether or not anything starts it.
    is_watched = not schedule.definition.capabilities.is_sent
    began = [run for run in runs if is_watched and (run.alive_time or run.current_try.start_time)]
    if sent := began or [run for run in runs if run.dispatch_time is not None]:
        return max(sent, key=lambda run: (run.dispatch_time, run.nominal_time))
    if waiting := [run for run in runs if run.is_open]:
        return min(waiting, key=lambda run: run.nominal_time)
    raise Refusal(f"schedule: {quoted(name_of(record.key))} has not run lately, or at all", code="not_found")


def _check_exists(query: ReadLog, run_id: str, run: Run | None, tries: list[int]) -> None:
    """Refuses a run or a try that there is no trace of, unless a follower may yet see the try."""
    if run is None and not tries:
        parts = parse_run_id(run_id)
        assert parts is not None
        raise Refusal(
            f"run_id: there is no run {quoted(run_id)}, and no log of it"
            if query.run_id
            else f"time: {quoted(name_of(parts.key))} has no run for {format_instant(parts.nominal_time)}; "
            "`dueline why` explains that time",
            code="not_found",
        )
    last = max([*tries, run.current_try.number if run else 0])
    if (query.try_number or 0) > last and not (query.follow and run and run.is_open):
        raise Refusal(f"try_number: the run's latest try is {last}, got {query.try_number}", code="not_found")
