"""Turns a run into the record that outsiders see."""

from collections.abc import Mapping
from itertools import islice

from msgspec.structs import astuple, replace

from ...messages.definition import Definition
from ...messages.instants import optional_datetime, to_datetime
from ...messages.names import format_backfill_id, split_key
from ...messages.replies import EarlierTry, RunRecord, StepRecord, WaitingFor
from ...messages.starts import MissingUpstream
from ...messages.values import unpack_value
from .model import Run, StepTimes

# A run may have a thousand steps. `why` shows a step's whole error.
_MAX_STEP_ERROR_CHARACTERS = 1_000
MAX_AWAITED_STEPS = 20


def run_record(key: str, run: Run) -> RunRecord:
    namespace, name = split_key(key)
    current = run.current_try
    return RunRecord(
        run_id=run.run_id,
        namespace=namespace,
        schedule=name,
        nominal_time=to_datetime(run.nominal_time),
        actual_time=to_datetime(run.actual_time),
        desired_time=to_datetime(run.desired_time),
        attempt=run.attempt,
        try_number=current.number,
        manual=run.manual,
        state=run.state,
        reason=run.reason,
        cause=run.cause,
        blocked_by=run.blocked_by,
        sent_time=optional_datetime(current.sent_time),
        start_time=optional_datetime(current.start_time),
        close_time=optional_datetime(run.close_time),
        count=run.count,
        last_nominal_time=optional_datetime(run.last_nominal_time),
        backfill_id=format_backfill_id(key, run.suffix) if run.from_backfill else None,
        worker=current.worker,
        progress=unpack_value(current.progress),
        result=unpack_value(current.result),
        error=current.error or (current.publish_error if current.sent_time is None else None),
        earlier_tries=[
            EarlierTry(past.try_number, past.state, to_datetime(past.close_time), past.error, past.worker)
            for past in run.earlier_tries
        ],
        steps={name: _step_record(key, times, run.step_runs.get(name)) for name, times in run.steps.items()},
        waiting_for=waiting_for(key, run),
        missing_upstream=missing_upstream(run),
        requested_by=run.by.requested_by if run.by else None,
        stopped_by=run.by.stopped_by if run.by else None,
        rerun_of=run.rerun_of,
        skip_time=optional_datetime(run.skip_time),
        skip_note=run.repair.skip_note if run.repair else None,
    )


def with_awaited_steps(record: RunRecord, definition: Definition, steps: Mapping[str, Run]) -> RunRecord:
    """Names the steps that each step of a run still waits for. Their rows only count them.

    `record` is of the run or of one of its `steps`, and `definition` is the one that the run began with.
    """
    # One that was stopped early holds its followers until its own predecessors have closed.
    unsettled = {name for name, step in steps.items() if step.graph and step.graph.settled_as is None}
    records = dict(record.steps)
    for name, step in steps.items():
        if step.is_open and step.open_predecessors and name in definition.steps:
            awaited = (WaitingFor("step", each) for each in definition.steps[name].after if each in unsettled)
            waits = list(islice(awaited, MAX_AWAITED_STEPS))
            if step.run_id == record.run_id:
                return replace(record, waiting_for=waits)
            if name in records:
                records[name] = replace(records[name], waiting_for=waits)
    return replace(record, steps=records)


def _step_record(key: str, times: StepTimes, step: Run | None) -> StepRecord:
    record = StepRecord(*map(optional_datetime, astuple(times)))  # type: ignore[arg-type]
    if step is None or step.graph is None:
        return record
    current = step.current_try
    error = current.error or (current.publish_error if current.sent_time is None else None)
    was_released = step.attempt >= 0 or step.waited_for is not None or step.pool_request is not None
    return replace(
        record,
        run_id=step.run_id,
        state=step.state,
        reason=step.reason,
        blocked_by=step.blocked_by,
        waiting_for=waiting_for(key, step),
        try_number=current.number,
        error=error and error[-_MAX_STEP_ERROR_CHARACTERS:],
        worker=current.worker,
        desired_time=to_datetime(step.desired_time) if was_released else None,
        sent_time=optional_datetime(current.sent_time),
        close_time=optional_datetime(step.close_time),
        reused_from=step.graph.reuses,
    )


def missing_upstream(run: Run) -> list[MissingUpstream]:
    missing = run.upstream_wait.missing if run.upstream_wait else ()
    return [MissingUpstream(*split_key(key), optional_datetime(time)) for key, time in missing]


def waiting_for(key: str, run: Run) -> list[WaitingFor]:
    """Returns what holds a start. One that is deferred for nothing else waits for its schedule's slot."""
    if run.is_open and run.waiting_for:
        return [WaitingFor(each.kind, each.name) for each in run.waiting_for]
    return [WaitingFor("slot", split_key(key)[1])] if run.state == "deferred" and not run.step else []
