"""Turns a run into the record that outsiders see."""

from msgspec.structs import astuple

from ...messages.instants import optional_datetime, to_datetime
from ...messages.names import format_backfill_id, split_key
from ...messages.replies import EarlierTry, RunRecord, StepRecord, WaitingFor
from ...messages.values import unpack_value
from .model import Run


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
        steps={
            name: StepRecord(*map(optional_datetime, astuple(times))) for name, times in run.steps.items()
        },
        waiting_for=waiting_for(key, run),
        requested_by=run.by.requested_by if run.by else None,
        stopped_by=run.by.stopped_by if run.by else None,
    )


def waiting_for(key: str, run: Run) -> list[WaitingFor]:
    """Returns what holds a start. One that is deferred for nothing else waits for its schedule's slot."""
    if run.is_open and run.waiting_for:
        return [WaitingFor(each.kind, each.name) for each in run.waiting_for]
    return [WaitingFor("slot", split_key(key)[1])] if run.state == "deferred" else []
