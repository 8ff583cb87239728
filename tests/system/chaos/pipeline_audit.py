"""Checks steps, upstreams and the pool against the workers' journals."""

import math

from dueline.messages.states import FAILED_STATES
from tests.system.chaos.false_verdicts import REPORT_SECONDS, prompt_executions


def steps_in_order(evidence):
    executions, rows = evidence.executions_by_id(), evidence.rows_by_id()
    for run in evidence.runs:
        graph = evidence.definitions[run.schedule].get("steps", {})
        for name, step in run.steps.items():
            before = {each: executions[run.steps[each].run_id] for each in graph[name].get("after", ())}
            for execution in executions[step.run_id]:
                for each, earlier in before.items():
                    ended = [other for other in earlier if other.ended <= execution.began]
                    results = [other.token for other in ended if other.status == "succeeded"]
                    if any(
                        other not in ended and not evidence.was_given_up(rows[other.run_id], other)
                        for other in earlier
                    ):
                        yield f"{step.run_id} began before {each} had ended"
                    elif "when" not in graph[name] and execution.results.get(each) not in results:
                        yield f"{step.run_id} began without a success of {each}"


def steps_have_outcomes(evidence):
    rows = evidence.rows_by_id()
    for run in evidence.runs:
        graph = evidence.definitions[run.schedule].get("steps")
        if not graph or run.attempt < 1:
            continue
        steps = {name: rows[step.run_id] for name, step in run.steps.items()}
        if missing := {name for name, step in steps.items() if step.close_time} ^ graph.keys():
            yield f"{run.run_id} has no outcome for {sorted(missing)}"
        elif (run.state == "succeeded") != all(step.state == "succeeded" for step in steps.values()):
            yield f"{run.run_id} is {run.state}, and its steps {[step.state for step in steps.values()]}"
        for name, step in steps.items():
            blocker = rows.get(step.blocked_by)
            has_cause = blocker and (blocker.state in FAILED_STATES or _was_terminated(evidence, blocker))
            if step.state in ("skipped", "missed") and not has_cause:
                yield f"{name} of {run.run_id} was {step.state}: {step.reason}"


def upstreams_first(evidence):
    executions, success_times = evidence.executions_by_id(), _success_times(evidence)
    for run in evidence.runs:
        for upstream in evidence.definitions[run.schedule].get("after", ()):
            ended = success_times.get((upstream, run.nominal_time), math.inf)
            if any(execution.began < ended for execution in executions[run.run_id]):
                yield f"{run.run_id} began before {upstream} had succeeded"


def none_stranded(evidence):
    """A wait may time out only for an upstream that had not succeeded by then, or whose word came late."""
    success_times = _success_times(evidence, prompt_only=True)
    for run in evidence.runs:
        if run.reason == "upstream_timeout":
            definition = evidence.definitions[run.schedule]
            limit = run.nominal_time.timestamp() + definition["upstream_timeout"]
            ended = max(success_times.get((each, run.nominal_time), math.inf) for each in definition["after"])
            if ended + REPORT_SECONDS < limit:
                yield f"{run.run_id} timed out, though its upstreams had {limit - ended:.1f} s to spare"


def pool_within_limit(evidence):
    for execution, count in pool_occupancy(evidence):
        if count > evidence.pool_slots:
            yield f"{execution.run_id} began as the pool's holder number {count}"


def no_slot_leaked(evidence):
    for pool in evidence.pools:
        if pool.in_use or pool.waiting:
            yield f"{pool.pool} has {pool.in_use} slots in use, and {pool.waiting} starts that wait"


def pool_occupancy(evidence):
    """Yields each try that ran in the pool, with how many were running once it had begun."""
    pooled, rows, running = set(), evidence.rows_by_id(), []
    for run in evidence.runs:
        definition = evidence.definitions[run.schedule]
        pooled |= {run.run_id} if "pool" in definition else set()
        pooled |= {step.run_id for name, step in run.steps.items() if "pool" in definition["steps"][name]}
    for execution in sorted(evidence.executions, key=lambda each: each.began):
        if execution.run_id in pooled and not evidence.was_given_up(rows[execution.run_id], execution):
            running = [each for each in running if each.ended > execution.began] + [execution]
            yield execution, len(running)


def _was_terminated(evidence, row):
    return (row.run_id, row.try_number) in evidence.terminated_tries


def _success_times(evidence, *, prompt_only=False):
    """Returns when each run's work had all succeeded on the workers, by schedule and due time."""
    ends = {}
    for execution in prompt_executions(evidence) if prompt_only else evidence.executions:
        if execution.status == "succeeded":
            ends[execution.run_id] = min(execution.ended, ends.get(execution.run_id, math.inf))
    return {
        (run.schedule, run.nominal_time): max(
            ends.get(row.run_id, math.inf) for row in run.steps.values() or [run]
        )
        for run in evidence.runs
        if not run.manual
    }
