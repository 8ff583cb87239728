"""The promises, checked against the evidence. Each check yields what it finds wrong."""

from collections import Counter, defaultdict

from dueline.messages.states import OPEN_STATES
from tests.system.chaos import false_verdicts, pipeline_audit

# The ledger's times have been rounded on their way here.
_ROUNDING_SECONDS = 0.01


def audit(evidence):
    """For each promise, how it was broken."""
    return {promise: list(check(evidence)) for promise, check in CHECKS.items()}


def _one_outcome_each(evidence):
    recorded = defaultdict(Counter)
    for run in evidence.runs:
        times = _times_of(run, evidence)
        recorded[run.schedule, run.manual].update(times)
        if run.count != len(times):
            yield f"{run.run_id} counts {run.count} due times, and spans {len(times)}"
    for name, due in evidence.due_times.items():
        for manual, times in ((False, due), (True, evidence.backfilled_times.get(name, ()))):
            expected, found = Counter(times), recorded[name, manual]
            yield from (f"{name} has no outcome for {time}" for time in expected - found)
            yield from (f"{name} has an outcome too many for {time}" for time in found - expected)


def _dropped_only_by_policy(evidence):
    for run in evidence.runs:
        definition = evidence.definitions[run.schedule]
        allowed = {"skip": {"overlap"}, "buffer_one": {"overlap"}, "cancel_other": {"replaced"}}
        reasons = allowed.get(definition["overlap"], set())
        if "catchup" in definition:
            reasons |= {"coalesced"}
        if "after" in definition:
            reasons |= {"upstream_timeout"}
        if "catchup_window" in definition:
            reasons |= {"not_buffered", "buffer_expired", "not_picked_up"}
        if run.state in ("skipped", "missed") and (run.manual or run.reason not in reasons):
            yield f"{run.run_id} was {run.state}: {run.reason}"


def _no_try_twice(evidence):
    counts = Counter((each.run_id, each.try_number) for each in evidence.executions)
    for (run_id, try_number), count in counts.items():
        if count > 1:
            yield f"try {try_number} of {run_id} ran {count} times"


def _one_holder_a_slot(evidence):
    rows = evidence.rows_by_id()
    parents = {step.run_id: run.run_id for run in evidence.runs for step in run.steps.values()}
    holders = {}
    for execution in sorted(evidence.executions, key=lambda each: each.began):
        row = rows.get(execution.run_id)
        if (
            not row
            or evidence.definitions[row.schedule]["overlap"] == "allow_all"
            or evidence.was_given_up(row, execution)
        ):
            continue
        holder = holders.get(row.schedule, execution)
        are_siblings = row.run_id in parents and parents[row.run_id] == parents.get(holder.run_id)
        if holder is not execution and execution.began < holder.ended and not are_siblings:
            yield f"{execution.run_id} began while {holder.run_id} was running"
        holders[row.schedule] = max(execution, holder, key=lambda each: each.ended)


def _successes_really_ran(evidence):
    successes = {(each.run_id, each.token) for each in evidence.executions if each.status == "succeeded"}
    for run in evidence.rows_by_id().values():
        if run.state == "succeeded" and not run.steps and (run.run_id, run.result) not in successes:
            yield f"{run.run_id} succeeded in the ledger, and on no worker"


def _executions_are_recorded(evidence):
    runs = evidence.rows_by_id()
    for execution in evidence.executions:
        run = runs.get(execution.run_id)
        if run is None or run.state in ("skipped", "missed") or execution.try_number > run.try_number:
            yield f"try {execution.try_number} of {execution.run_id} ran, and the ledger says that it did not"
        elif (
            (execution.status, execution.try_number) == ("succeeded", run.try_number)
            and execution.pid not in evidence.killed_pids
            and run.state not in ("succeeded", "timed_out")
        ):
            yield f"{run.run_id} succeeded on a worker that lived to say so, and is {run.state}"


def _one_violation_a_breached_deadline(evidence):
    standing = Counter(
        (violation.schedule, time)
        for violation in evidence.violations
        if violation.retracted_time is None
        for time in _times_of(violation, evidence)
    )
    for run in evidence.runs:
        sla = evidence.definitions[run.schedule].get("sla")
        if not sla or run.manual:
            continue
        allowed_seconds = float(sla["expected_end_time"].strip("+s"))
        for time in _times_of(run, evidence):
            margin = time + allowed_seconds - run.close_time.timestamp() if run.state == "succeeded" else -1
            found = standing[run.schedule, time]
            if abs(margin) > _ROUNDING_SECONDS and found != (margin < 0):
                yield f"{run.schedule} {'missed' if margin < 0 else 'met'} {time}, with {found} violations"


def _settled(evidence):
    return (f"{run.run_id} is still {run.state}" for run in evidence.runs if run.state in OPEN_STATES)


def _no_faults(evidence):
    if evidence.dead_letters:
        yield f"{evidence.dead_letters} messages are in dueline.dead"
    yield from evidence.node_faults


def _times_of(row, evidence):
    first, last = (
        int(time.timestamp()) for time in (row.nominal_time, row.last_nominal_time or row.nominal_time)
    )
    return range(first, last + 1, evidence.due_times[row.schedule].step)


CHECKS = {
    "each due time has one outcome": _one_outcome_each,
    "only a policy drops a start": _dropped_only_by_policy,
    "no try ran twice": _no_try_twice,
    "no slot had two holders": _one_holder_a_slot,
    "each success really ran": _successes_really_ran,
    "what ran is in the ledger": _executions_are_recorded,
    "each breached deadline has one violation": _one_violation_a_breached_deadline,
    "no healthy job was timed out or lost": false_verdicts.given_up_in_time,
    "no success was retried": false_verdicts.retried_successes,
    "no met deadline raised an alarm": false_verdicts.false_alarms,
    "no start was skipped for a finished run": false_verdicts.false_overlaps,
    "no step began before its predecessors": pipeline_audit.steps_in_order,
    "each step has the right outcome": pipeline_audit.steps_have_outcomes,
    "no run began before its upstreams": pipeline_audit.upstreams_first,
    "no run was stranded behind its upstreams": pipeline_audit.none_stranded,
    "the pool was never over its limit": pipeline_audit.pool_within_limit,
    "no slot of the pool leaked": pipeline_audit.no_slot_leaked,
    "everything settled": _settled,
    "no dead letters or errors": _no_faults,
}
