"""Reads what is known about one time of one schedule. No read grows with the ledger."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from ....broker import topology
from ....broker.transport import BrokerError, QueueDepth
from ....definitions.asked_times import asked_time
from ....messages.commands import Why
from ....messages.definition import Definition
from ....messages.diagnoses import Explanation
from ....messages.errors import Refusal, quoted
from ....messages.identities import Scope
from ....messages.instants import LATEST_INSTANT
from ....messages.names import format_run_id, parse_run_id, schedule_key, shard_of
from ....messages.pools import PoolRecord
from ....rules.access import run_with_root_within, violation_with_root_within
from ....rules.runs.due_time_status import deciding_run
from ....rules.runs.model import Run, Schedule
from ....rules.runs.upstream_gate import is_held
from ....rules.sla.model import StoredViolation
from ....rules.times import Timetable, timetable
from ....store.pipeline_reader import read_roots
from ....store.store import Store
from ...near_names import unknown_schedule
from ...pools import pool_record
from ..live_state import DepthOf, queue_name, unowned_shards
from ..pool_limits import HOLDERS_NAMED
from ..run_times import ready_time
from ..telling_step import telling_step
from .chain import chain_of
from .explanation import explain
from .facts import Facts, Gap, Revisions, is_due, revision_that_put
from .upstreams import first_gaps

_MAX_REVISIONS = 100
_MAX_RUNS = 19
_MAX_VIOLATIONS = 200


def why(store: Store, query: Why, now: float, depth_of: DepthOf, readable: Scope) -> Explanation:
    key = schedule_key(query.namespace, query.schedule)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None:
        raise unknown_schedule(store, key)
    subject = _subject(store, query, schedule, now)
    time = subject if isinstance(subject, int) else subject.nominal_time

    earlier = store.inspection.revisions_before(key, time, _MAX_REVISIONS)
    later = store.inspection.revisions_following(key, earlier[0].number if earlier else 0, _MAX_REVISIONS)
    revisions = Revisions(earlier, later)
    definition = _definition(store, schedule, (earlier or later)[0].definition_revision)
    run = _row_of(store, key, time, definition) if isinstance(subject, int) else subject
    run = run and store.ledger.with_steps(run)
    put = revision_that_put(run, later) if run and not (run.manual or run.step) else None
    was_put_late = False
    if put is not None:
        put_definition = _definition(store, schedule, put.definition_revision)
        was_put_late = time in put_definition.times.at and not (
            revisions.generated and is_due(definition.times, time)
        )
        definition = put_definition if was_put_late else definition

    blocker_id = schedule.record.holder if run and run.state == "deferred" else run and run.blocked_by
    if run and is_held(run):
        blocker_id = None  # its `blocked_by` is another schedule's run
    blocker = store.ledger.load([blocker_id]).get(blocker_id) if blocker_id else None
    # A start that was never sent is explained by the queue of the one that held it up.
    revision = next((r.definition_revision for r in (run, blocker) if r and r.definition_revision), None)
    run_definition = _definition(store, schedule, revision) if revision else definition
    # Of a run with steps, only those are sent.
    sent = (telling_step(run) or run) if run else None
    held_by = (telling_step(store.ledger.with_steps(blocker)) or blocker) if blocker else None
    is_queued = any(each and each.state == "queued" for each in (sent, held_by))
    job = run_definition.job((sent and sent.step) or (held_by and held_by.step) or None)
    others = [
        store.ledger.with_steps(other) if definition.sla and definition.sla.steps else other
        for other in store.inspection.manual_runs_at(key, time, _MAX_RUNS)
        if run is None or other.run_id != run.parent_id
    ]
    shard = shard_of(key, store.shard_count)
    pool, waiters_ahead = _place_in_pool(store, sent)
    violations = [] if run and (run.manual or run.step) else _violations(store, schedule, time, readable)
    roots = store.ledger.load({each.blocked_by for each in violations if each.blocked_by})
    facts = Facts(
        time=time,
        now=now,
        schedule=schedule,
        revisions=revisions,
        definition=definition,
        run_definition=run_definition if sent and sent.step else job,
        run=run,
        steps=_steps(store, run) if run else {},
        was_put_late=was_put_late,
        blocker=blocker,
        blocker_step=held_by if held_by and held_by.step else None,
        stopper=_stopper(store, key, run) if run else None,
        manual_runs=sorted(others, key=lambda other: other.buffered_time),
        violations=violations,
        root_steps={run_id: root.step for run_id, root in roots.items() if root.step},
        windows=store.windows.read(),
        pool=pool,
        waiters_ahead=waiters_ahead,
        gaps=_gaps(store, run),
        has_dependants=bool(store.upstreams.dependants([key])),
        shard=shard,
        shard_is_owned=shard not in unowned_shards(store),
        depth=_depth(job, depth_of) if is_queued else None,
        backlog=_backlog(sent, shard, depth_of),
    )
    found = explain(facts, chain_of(read_roots(store, now, now), facts, readable))
    manual_runs = [run_with_root_within(readable, each) for each in found.manual_runs]
    return run_with_root_within(readable, msgspec.structs.replace(found, manual_runs=manual_runs))


def _subject(store: Store, query: Why, schedule: Schedule, now: float) -> Run | int:
    """Returns the manual run or the nominal time that the query asks about."""
    key, table = schedule.record.key, timetable(schedule.definition.times)
    if query.run_id is not None:
        parts = parse_run_id(query.run_id)
        if parts is None:
            raise Refusal(f"run_id: expected the id of one run, got {quoted(query.run_id)}")
        if not parts.suffix:
            return parts.nominal_time
        if run := store.ledger.load([query.run_id]).get(query.run_id):
            return run
        raise Refusal(f"run_id: the ledger has no run {quoted(query.run_id)}", code="not_found")
    if query.time is not None:
        time = asked_time(query.time, schedule.definition.times, now)
        return _only_run_at(store, schedule, time) or time
    latest = table.previous_before(math.floor(now) + 1)
    if latest is not None and schedule.record.status != "deleted":
        for revision in store.inspection.revisions_before(key, latest, 1):
            then = _definition(store, schedule, revision.definition_revision)
            if revision.status != "deleted" and is_due(then.times, latest):
                return latest
    newest = islice(store.inspection.runs_back_from(key, int(LATEST_INSTANT)), _MAX_RUNS)
    return _latest_subject(list(newest), table, now)


def _latest_subject(newest: Sequence[Run], table: Timetable, now: float) -> Run | int:
    """Chooses what to explain when no time is given and the present definition has had no due time yet.

    That is an earlier definition's last due time, or else the newest manual run, or else the time to come.
    """
    if automatic := next((run for run in newest if not run.manual), None):
        return automatic.last_nominal_time or automatic.nominal_time
    if newest:
        return max(newest, key=lambda run: run.buffered_time)
    return table.next_after(math.floor(now)) or table.previous_before(math.ceil(now)) or math.floor(now)


def _only_run_at(store: Store, schedule: Schedule, time: int) -> Run | None:
    """Returns the latest trigger of a second that is not a due time, since the question can mean no other."""
    key = schedule.record.key
    triggers = [run for run in store.inspection.manual_runs_at(key, time, _MAX_RUNS) if run.is_trigger]
    if not triggers or store.ledger.load([format_run_id(key, time)]):
        return None
    revisions = store.inspection.revisions_before(key, time, 1)
    then = (
        _definition(store, schedule, revisions[0].definition_revision) if revisions else schedule.definition
    )
    return None if is_due(then.times, time) else max(triggers, key=lambda run: run.buffered_time)


def _steps(store: Store, run: Run) -> dict[str, Run]:
    """Returns the steps of a run, or for a step those of its run."""
    parents = store.ledger.load([run.parent_id]).values() if run.step else ()
    return next(map(store.ledger.with_steps, parents), run).step_runs


def _gaps(store: Store, run: Run | None) -> list[Gap]:
    gaps = first_gaps(run)
    known = store.upstreams.known({key for key, _ in gaps})
    return [
        Gap(key, time, known.get(key), None if time is None else deciding_row(store, key, time))
        for key, time in gaps
    ]


def deciding_row(store: Store, key: str, time: int) -> Run | None:
    """Returns the run that decides a due time, or the row of a range that includes it."""
    if run := deciding_run(store.ledger.at(key, time)):
        return run
    before = store.ledger.last_automatic_by(key, time)
    return next((run for run in before if (run.last_nominal_time or 0) >= time), None)


def _place_in_pool(store: Store, run: Run | None) -> tuple[PoolRecord | None, int | None]:
    waiter = store.pool_queries.waiter(run.run_id) if run and run.waits_for_pool else None
    if waiter is None:
        return None, None
    pool = pool_record(store, waiter.pool, HOLDERS_NAMED)
    return pool, None if store.pool_queries.is_granted(waiter) else store.pool_queries.count_ahead_of(waiter)


def _stopper(store: Store, key: str, run: Run) -> Run | None:
    """Returns the start that was waiting to replace the run when it was told to stop, if one was."""
    if run.stop_time is None:
        return None
    for other in islice(store.inspection.runs_back_from(key, math.floor(run.stop_time)), _MAX_RUNS):
        is_replacing = other.blocked_by == run.parent_id and other.policy.endswith("_other")
        if is_replacing and ready_time(other) <= run.stop_time:
            return other
    return None


def _definition(store: Store, schedule: Schedule, revision: int) -> Definition:
    """Returns a revision's definition. The present one stands in for one that has been pruned."""
    if revision == schedule.record.definition_revision:
        return schedule.definition
    wanted = (schedule.record.key, revision)
    return store.schedules.definitions([wanted]).get(wanted, schedule.definition)


def _row_of(store: Store, key: str, time: int, definition: Definition) -> Run | None:
    """Returns the time's own row, or the row of a range that includes it."""
    run_id = format_run_id(key, time)
    if run := store.ledger.load([run_id]).get(run_id):
        return run
    before = store.ledger.last_automatic_by(key, time) if is_due(definition.times, time) else []
    return next((run for run in before if (run.last_nominal_time or 0) >= time), None)


def _violations(store: Store, schedule: Schedule, time: int, readable: Scope) -> list[StoredViolation]:
    if schedule.record.deadlines_until is None:
        return []
    violations = store.inspection.violations_back_from(schedule.record.key, time, _MAX_VIOLATIONS)
    covering = (each for each in violations if (each.last_nominal_time or each.nominal_time) >= time)
    return [violation_with_root_within(readable, each) for each in covering]


def _depth(definition: Definition, depth_of: DepthOf) -> QueueDepth | None:
    """Returns the depth of the work queue. If the broker does not answer, `why` only loses a sentence."""
    if definition.capabilities.is_sent:
        with suppress(BrokerError):
            return depth_of(queue_name(definition)) or QueueDepth(0, 0)
    return None


def _backlog(run: Run | None, shard: int, depth_of: DepthOf) -> int:
    if run is None or run.state not in ("dispatching", "queued", "running"):
        return 0
    queue = topology.shard_queue("invoker", shard) if run.state == "dispatching" else topology.CALLBACK_QUEUE
    with suppress(BrokerError):
        return depth.ready if (depth := depth_of(queue)) else 0
    return 0
