"""Reads a bounded part of the store and of the broker's queues for `doctor`, and says what it left out."""

import functools
import math
from collections.abc import Collection
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from ....broker import topology
from ....broker.transport import BrokerRefusal, QueueDepth
from ....messages.amounts import counted
from ....messages.commands import Doctor, ListSchedules
from ....messages.definition import Definition
from ....messages.diagnoses import NEAREST_FIRST_CODES, Diagnosis
from ....messages.identities import Scope
from ....messages.instants import to_datetime
from ....messages.limits import MAX_EXAMINED_SCHEDULES
from ....messages.names import format_run_id, schedule_key, shard_of, split_key
from ....messages.pools import PoolRecord
from ....rules.pools.model import pool_key, split_pool_key
from ....rules.runs.model import Run, Schedule
from ....rules.runs.recovery import FUTURE_SECONDS
from ....rules.runs.upstream_gate import is_held
from ....rules.sla.waivers import cover_of
from ....rules.troubles import standing_troubles
from ....store.pipeline_reader import read_roots
from ....store.queries.inspection import SEARCHED_CURSORS, SEARCHED_ROWS
from ....store.store import Store
from ...near_names import unknown_schedule
from ...pools import pool_record
from ..live_state import DepthOf, queue_name, unowned_shards
from ..pool_limits import HOLDERS_NAMED
from .cases import LATE_SECONDS, Case, WorkQueue
from .dependants import holdups_of
from .findings import findings_of, general_findings
from .job_symptoms import LONG_PAUSE_SECONDS
from .queue_symptoms import may_have_left_starts, runs_to_look_for, steps_to_look_for
from .upstream_symptoms import UpstreamReader

_DEFAULT_SPAN_SECONDS = 3_600.0
_MAX_WORK_QUEUES = 100
_MAX_RUNNING_RUNS = 2_000
MAX_SCHEDULES = MAX_EXAMINED_SCHEDULES
MAX_RUNS = 12_000
_MAX_BYTES = 128 * 1024 * 1024
# Read whatever their age: five skips in a row take an hourly schedule five hours.
_HISTORY_RUNS = 19
_MAX_RUNS_A_SCHEDULE = 4_000
_MAX_OPEN_RUNS = 20
_MAX_BLOCKERS = 20
_MAX_STEPS = 20_000


def doctor(store: Store, query: Doctor, now: float, depth_of: DepthOf, readable: Scope) -> Diagnosis:
    usual_since = max(0.0, now - _DEFAULT_SPAN_SECONDS)
    since = usual_since if query.since is None else query.since
    # A short span must not hide the evidence of what is wrong now.
    read_since = min(since, usual_since)
    with store.snapshot():
        unowned, clock_faults = unowned_shards(store), store.leases.clock_faults()
        keys, sampled = _choose_schedules(store, query, read_since, now)
        reader = _CaseReader(store, unowned, read_since, now, readable)
        cases = reader.read(keys)
        dependants = [case for case in cases if case.definition.after and case.record.status != "deleted"]
        deadline_records = store.deadlines.records(case.record.key for case in dependants)
        holdups = holdups_of(dependants, deadline_records, read_roots(store, now, now), readable)
        names = _queue_names(store, cases, now)
        unowned_since = store.leases.unowned_since(unowned)
    own_names = {case.record.key: queue_name(case.definition) for case in cases if may_have_left_starts(case)}

    # The snapshot has ended, so that a slow broker holds nothing open in the store.
    depth = functools.cache(depth_of)

    def backlog(name: str) -> int:
        return found.ready if (found := depth(name)) else 0

    distinct = list(dict.fromkeys([*names.values(), *own_names.values()]))
    depths: dict[str, QueueDepth | None] = {}
    for name in distinct[:_MAX_WORK_QUEUES]:
        try:
            depths[name] = depth(name)
        except BrokerRefusal:
            # From RabbitMQ 4.2.6, counting takes a permission that a node lacks on Celery's queues.
            sampled.append(f"queues: {name} left out, since the node's account may not look at it")
    if (left_out := len(distinct) - _MAX_WORK_QUEUES) > 0:
        sampled.append(f"queues: {counted(left_out, 'queue')} with waiting starts left out")
    callback_backlog, dead_letters = backlog(topology.CALLBACK_QUEUE), backlog(topology.DEAD_QUEUE)

    with store.snapshot():
        # A start that a worker has taken meanwhile has not vanished.
        waiting = {i for i, run in store.ledger.load(names).items() if run.state == "queued"}
        is_any_unread = any(found and not found.consumers for found in depths.values())
        busy = _busy_queues(store, sampled) if is_any_unread else ()
    by_name = {name: WorkQueue(name, found, name in busy) for name, found in depths.items()}
    queues = {
        run_id: by_name[name] for run_id, name in names.items() if run_id in waiting and name in by_name
    }
    for index, case in enumerate(cases):
        is_overdue = (case.record.next_time or now) <= now - LATE_SECONDS
        ids = [*case.known, *(step.run_id for step, _ in case.waiting_steps)]
        cases[index] = replace(
            case,
            queues={run_id: queues[run_id] for run_id in ids if run_id in queues},
            own_queue=by_name.get(own_names.get(case.record.key, "")),
            callback_backlog=callback_backlog,
            invoker_backlog=backlog(topology.shard_queue("invoker", case.shard)) if is_overdue else 0,
        )

    unmatched_labels = {} if keys else query.labels
    general = general_findings(unowned_since, dead_letters, clock_faults, unmatched_labels, store.logs.outage)
    findings = findings_of(cases, holdups, general, since, query.limit)
    if not query.all_codes:
        # No code of the first release says that a schedule is well, and only in a window.
        findings = [each for each in findings if (each.code, each.severity) != ("in_window", "info")]
        findings = [replace(each, code=NEAREST_FIRST_CODES.get(each.code, each.code)) for each in findings]
    return Diagnosis(
        time=to_datetime(now),
        since=to_datetime(since),
        healthy=all(finding.severity == "info" for finding in findings),
        findings=findings,
        schedules_examined=len(cases),
        runs_examined=sum(len(case.known) for case in cases),
        queues_examined=depth.cache_info().currsize,
        sampled=sampled + reader.notes,
    )


def _queue_names(store: Store, cases: list[Case], now: float) -> dict[str, str]:
    """Returns the queue of each waiting start, by run id. It is that of the definition it was sent under."""
    revisions = {
        run.run_id: (case.record.key, run.definition_revision or 0)
        for case in cases
        for run in runs_to_look_for(list(case.known.values()), now)
    }
    jobs = _definitions(store, revisions)
    jobs |= {step.run_id: job for case in cases for step, job in case.waiting_steps if step.state == "queued"}
    return {run_id: queue_name(job) for run_id, job in jobs.items() if job.capabilities.is_sent}


def _busy_queues(store: Store, sampled: list[str]) -> Collection[str]:
    """Returns the queues with a run going on, whichever schedule or namespace it belongs to."""
    running = store.inspection.running_runs(_MAX_RUNNING_RUNS + 1)
    if len(running) > _MAX_RUNNING_RUNS:
        sampled.append(
            f"running runs: {_MAX_RUNNING_RUNS:,}, so a full worker may be taken for a missing one"
        )
    keys = {format_run_id(*run): run.key for run in running}
    runs = store.ledger.load(keys)
    revisions = {i: (keys[i], run.definition_revision or 0) for i, run in runs.items()}
    jobs = (definition.job(runs[i].step) for i, definition in _definitions(store, revisions).items())
    return {queue_name(job) for job in jobs if job.capabilities.is_sent}


def _definitions(store: Store, revisions: dict[str, tuple[str, int]]) -> dict[str, Definition]:
    found = store.schedules.definitions(set(revisions.values()))
    return {run_id: found[revision] for run_id, revision in revisions.items() if revision in found}


def _choose_schedules(store: Store, query: Doctor, since: float, now: float) -> tuple[list[str], list[str]]:
    """Returns the keys to examine, and a note if some were left out. Of many, the troubled come first."""
    search, limit, second = store.inspection, MAX_SCHEDULES, math.floor(now)
    selected = search.selected(query, limit + 1)
    if query.schedule is not None and not selected and not query.labels:
        raise unknown_schedule(store, schedule_key(query.namespace, query.schedule))
    if len(selected) <= limit:
        return selected, []
    lists = [
        *(store.troubles.keys(query, kind, math.inf, limit) for kind in ("failed", "missed", "breached")),
        store.troubles.keys(query, "paused", now - LONG_PAUSE_SECONDS, limit),
        search.with_cursor_after(query, math.floor(now + FUTURE_SECONDS), limit),
        search.overdue(query, now - LATE_SECONDS, limit),
        *search.with_old_open_runs(query, now - LATE_SECONDS, limit),
        search.with_bad_runs(query, math.floor(since), second, int(LATE_SECONDS), limit),
        search.with_violations(query, since, limit),
    ]
    # The lists are interleaved, so that one widespread trouble does not hide a rare one.
    troubled = filter(None, chain.from_iterable(zip_longest(*lists)))
    keys = dict.fromkeys(chain(troubled, search.lately_due(query, second, limit), selected))
    notes = [
        f"schedules: {limit} were examined, first those with a standing failure, miss, violation or pause, "
        f"and those that looked troubled in the newest {SEARCHED_ROWS:,} runs, open runs and violations, and "
        f"in up to {SEARCHED_CURSORS:,} cursors. More may be affected"
    ]
    if unnoted := store.troubles.unnoted_shards():
        shards = counted(len(unnoted), "shard")
        notes.append(f"standing trouble: not yet listed for {shards} that an older release has served")
    return list(keys)[:limit], notes


class _CaseReader:
    """Reads each schedule's case, within a budget of runs and bytes that they all share."""

    def __init__(self, store: Store, unowned: list[int], since: float, now: float, readable: Scope) -> None:
        self._store = store
        self._unowned = unowned
        self._since = since
        self._now = now
        self._bytes = 0
        self._cut_short = 0
        self._windows = store.windows.read()
        self._upstreams = UpstreamReader(store.upstreams.definitions, store.upstreams.upstreams, readable)
        self._pool = functools.cache(self._read_pool)
        self._step_count = 0
        self.notes: list[str] = []

    def read(self, keys: list[str]) -> list[Case]:
        limit = min(_MAX_RUNS_A_SCHEDULE, MAX_RUNS // max(1, len(keys)))
        cases = []
        for done, key in enumerate(keys):
            if self._bytes > _MAX_BYTES:
                left = counted(len(keys) - done, "schedule")
                self.notes.append(f"schedules: {left} left out, because the others' results are so large")
                break
            namespace, name = split_key(key)
            only_this = ListSchedules(namespace=namespace, schedule=name)
            # A page, unlike a load, leaves out the buffer.
            found = self._store.listings.schedules(only_this, (), None, 1)
            cases += [self._case(schedule, limit) for schedule in found]
        if self._cut_short:
            self.notes.append(f"runs: only the newest {limit:,} of {counted(self._cut_short, 'schedule')}")
        if self._step_count > _MAX_STEPS:
            self.notes.append(f"steps: only {_MAX_STEPS:,} of those of open runs")
        return cases

    def _case(self, schedule: Schedule, limit: int) -> Case:
        store, record, key = self._store, schedule.record, schedule.record.key
        runs = self._newest_runs(key, limit)
        sent = list(store.ledger.load(filter(None, [record.holder])).values())
        sent += store.ledger.other_runs(key, _MAX_OPEN_RUNS) if record.unslotted else []
        known = {run.run_id: run for run in (*runs, *map(self._slim, sent))}
        holder = known.get(record.holder or "")
        if holder is not None and runs and holder.nominal_time < runs[0].nominal_time:
            # The starts that it has blocked have pushed the job's usual runs out of sight.
            before = islice(store.inspection.runs_back_from(key, holder.nominal_time - 1), _HISTORY_RUNS)
            known |= {run.run_id: self._slim(run) for run in before}
        # What an upstream holds is blocked by another schedule's run.
        own = (run for run in reversed(runs) if not is_held(run))
        blockers = dict.fromkeys(run.blocked_by for run in own if run.blocked_by not in known)
        found = store.ledger.load(islice(filter(None, blockers), _MAX_BLOCKERS))
        known |= {run_id: self._slim(run) for run_id, run in found.items()}

        history = store.troubles.history(key, self._now, runs[::-1])
        # The rows that the standing troubles name may lie beyond the newest runs.
        known = {run.run_id: self._slim(run) for run in history.runs[len(runs) :]} | known
        shard = shard_of(key, store.shard_count)
        waits = store.pool_queries.waits_of_schedule(key) if record.pool_waiters else {}
        named = (job.pool for job in schedule.definition.jobs() if job.pool and record.status != "deleted")
        pool_keys = dict.fromkeys((*waits, *(pool_key(split_key(key)[0], name) for name in named)))
        return Case(
            now=self._now,
            since=self._since,
            record=record,
            definition=schedule.definition,
            runs=runs,
            known=known,
            waiting_steps=self._waiting_steps(key, sent),
            revisions=list(reversed(history.revisions)),
            violations=list(history.violations),
            standing=standing_troubles(history),
            cover=cover_of(self._windows, key, schedule.definition.labels),
            pools={split_pool_key(each)[1]: self._pool(each) for each in pool_keys},
            pool_waits={split_pool_key(each)[1]: backlog for each, backlog in waits.items()},
            upstream_faults=self._upstreams.faults_of(schedule),
            shard=shard,
            shard_is_owned=shard not in self._unowned,
        )

    def _waiting_steps(self, key: str, open_runs: list[Run]) -> list[tuple[Run, Definition]]:
        steps: list[Run] = []
        for run in open_runs:
            self._step_count += run.step_count
            if self._step_count <= _MAX_STEPS:
                steps += self._store.ledger.with_steps(run).step_runs.values()
        waiting = steps_to_look_for(steps, self._now)
        frozen = _definitions(self._store, {s.run_id: (key, s.definition_revision or 0) for s in waiting})
        return [(step, frozen[step.run_id].job(step.step)) for step in waiting if step.run_id in frozen]

    def _read_pool(self, key: str) -> PoolRecord | None:
        return pool_record(self._store, key, HOLDERS_NAMED, even_if_deleted=True)

    def _newest_runs(self, key: str, limit: int) -> list[Run]:
        runs: list[Run] = []
        for run in self._store.inspection.runs_back_from(key, math.floor(self._now)):
            is_old = run.close_time is not None and run.close_time < self._since
            if len(runs) >= _HISTORY_RUNS and is_old:
                break
            if len(runs) == limit or self._bytes > _MAX_BYTES:
                self._cut_short += 1
                break
            runs.append(self._slim(run))
        return runs[::-1]

    def _slim(self, run: Run) -> Run:
        """Counts the run's large fields against the budget, and drops those that `doctor` does not use."""
        current = run.current_try
        self._bytes += sum(
            len(value or "") for value in (current.result, run.input, current.progress, current.error)
        )
        current.result = run.input = current.progress = None
        return run
