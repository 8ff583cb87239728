"""Checks, by the workers' journals, that no verdict went against a job that ended in time.

No fault of a node or of the store excuses one. A verdict counts even if the ledger was corrected afterwards.
"""

import math

# From a job's end until the broker has its completion, on a busy machine.
REPORT_SECONDS = 0.5
# After a fault has ended, until a worker has sent all that it kept.
_RECOVERY_SECONDS = 2


def prompt_executions(evidence):
    """Returns the tries that ended within their `timeout`, on a worker that could reach the broker."""
    schedules = {run_id: row.schedule for run_id, row in evidence.rows_by_id().items()}

    def is_prompt(execution):
        timeout = evidence.definitions[schedules[execution.run_id]].get("timeout")
        reported = execution.ended + REPORT_SECONDS
        return reported - execution.began < (_seconds(timeout) if timeout else math.inf) and not any(
            execution.pid in each.pids
            and each.began < reported
            and execution.began < each.ended + _RECOVERY_SECONDS
            for each in evidence.disconnections
        )

    return [each for each in evidence.executions if each.run_id in schedules and is_prompt(each)]


def given_up_in_time(evidence):
    runs = evidence.rows_by_id()
    for execution in prompt_executions(evidence):
        run, number = runs[execution.run_id], execution.try_number
        if evidence.was_given_up(run, execution):
            seconds = execution.ended - execution.began
            yield f"try {number} of {run.run_id} {execution.status} after {seconds:.1f} s, and was given up"


def retried_successes(evidence):
    for run, execution in _prompt_successes(evidence):
        if run.try_number > execution.try_number:
            yield f"try {execution.try_number} of {run.run_id} succeeded in time, and was retried"


def false_alarms(evidence):
    alarmed = {(violation.schedule, violation.nominal_time) for violation in evidence.violations}
    for run, execution in _prompt_successes(evidence):
        if not run.manual and (run.schedule, run.nominal_time) in alarmed:
            allowed_seconds = _seconds(evidence.definitions[run.schedule]["sla"]["expected_end_time"])
            margin = run.nominal_time.timestamp() + allowed_seconds - execution.ended
            if margin > REPORT_SECONDS:
                yield f"{run.run_id} succeeded {margin:.1f} s before its deadline, and raised an alarm"


def false_overlaps(evidence):
    ends = {
        run.run_id: execution.ended
        for run, execution in _prompt_successes(evidence)
        if execution.try_number == run.try_number
    }
    for run in evidence.runs:
        if run.reason == "overlap" and evidence.definitions[run.schedule]["overlap"] == "skip":
            margin = (run.last_nominal_time or run.nominal_time).timestamp() - ends.get(
                run.blocked_by, math.inf
            )
            if margin > REPORT_SECONDS:
                yield f"{run.run_id} was skipped for {run.blocked_by}, which had ended {margin:.1f} s before"


def _prompt_successes(evidence):
    runs = evidence.rows_by_id()
    return [(runs[each.run_id], each) for each in prompt_executions(evidence) if each.status == "succeeded"]


def _seconds(duration):
    return float(duration.strip("+s"))
