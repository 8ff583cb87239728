"""One round of scripts/chaos. Its evidence is then forged, to show that each check of the audit can fail."""

import copy
import dataclasses
import math
from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.system.chaos.audit import CHECKS, audit
from tests.system.chaos.evidence import Disconnection
from tests.system.chaos.experiment import run_experiment
from tests.system.chaos.false_verdicts import prompt_executions
from tests.system.chaos.faults import ALL_NODES, Fault
from tests.system.chaos.pipeline_audit import pool_occupancy

pytestmark = [pytest.mark.xdist_group("chaos"), pytest.mark.timeout(400)]

LEASE_SECONDS = 3
FAULTS = [
    Fault("freeze briefly", "node-2", LEASE_SECONDS * 0.65, calm_seconds=2),
    Fault("kill", "worker-0", 0.2),
    Fault("freeze", "node-0", LEASE_SECONDS + 1),
    Fault("kill", "postgres", 0.2),
    Fault("freeze", "rabbitmq", 1),
    Fault("kill", "node-1", 0.2),
    Fault("freeze", "worker-1", LEASE_SECONDS + 1),
    Fault("freeze", "postgres", 1),
    Fault("kill", "rabbitmq", 0.2),
    Fault("kill", ALL_NODES, LEASE_SECONDS + 1, calm_seconds=2),
]


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    return run_experiment(
        tmp_path_factory.mktemp("chaos"), lambda _: FAULTS, lease_seconds=LEASE_SECONDS, copies=1
    )


def test_every_promise_is_kept_while_each_part_is_killed_and_frozen(evidence):
    assert audit(evidence) == {promise: [] for promise in CHECKS}
    assert {"succeeded", "skipped"} <= {run.state for run in evidence.runs}
    assert evidence.violations and any(run.manual for run in evidence.runs)
    assert max(count for _, count in pool_occupancy(evidence)) == evidence.pool_slots


def a_success(evidence, schedule="history-0"):
    return next(run for run in evidence.runs if (run.schedule, run.state) == (schedule, "succeeded"))


def execution_of(evidence, run):
    return next(each for each in evidence.executions if each.token == run.result)


def rewrite(evidence, run, **fields):
    evidence.runs[evidence.runs.index(run)] = replace(run, **fields)


def lose_a_due_time(evidence):
    evidence.runs.remove(next(run for run in evidence.runs if run.state == "skipped"))


def lose_the_last_due_time(evidence):
    times = evidence.due_times["skip-0"]
    evidence.due_times["skip-0"] = range(times.start, times.stop + times.step, times.step)


def record_a_due_time_twice(evidence):
    evidence.runs.append(replace(a_success(evidence), run_id="twin"))


def drop_a_start(evidence):
    rewrite(evidence, a_success(evidence), state="missed", reason="not_picked_up")


def run_a_try_twice(evidence):
    evidence.executions.append(dataclasses.replace(evidence.executions[0], token="again"))


def overlap_two_runs(evidence):
    runs = [run for run in evidence.runs if (run.schedule, run.state) == ("buffer-all-0", "succeeded")]
    held = [run for run in runs if (run.run_id, run.try_number) not in evidence.terminated_tries]
    earlier, later = sorted((execution_of(evidence, run) for run in held[:2]), key=lambda each: each.began)
    earlier.ended = later.began + 1


def invent_a_success(evidence):
    evidence.executions.remove(execution_of(evidence, a_success(evidence)))


def run_off_the_record(evidence):
    evidence.executions.append(dataclasses.replace(evidence.executions[0], run_id="unknown"))


def lose_a_completion(evidence):
    run = a_success(evidence)
    evidence.killed_pids.discard(execution_of(evidence, run).pid)
    rewrite(evidence, run, state="lost")


def lose_the_violations(evidence):
    evidence.violations.clear()


def alarm_twice(evidence):
    evidence.violations.append(next(each for each in evidence.violations if not each.retracted_time))


def alarm_falsely(evidence):
    alarmed = {(each.schedule, each.nominal_time) for each in evidence.violations if not each.retracted_time}
    run = next(run for run in evidence.runs if not run.manual and (run.schedule, run.nominal_time) in alarmed)
    rewrite(evidence, run, state="succeeded", close_time=run.nominal_time + timedelta(seconds=1))


def a_prompt_success(evidence, schedule):
    """Returns the run and its execution, which is moved to its due time whatever held it up."""
    runs = {run.run_id: run for run in evidence.runs if run.schedule == schedule}
    execution = next(e for e in prompt_executions(evidence) if e.run_id in runs and e.status == "succeeded")
    run = runs[execution.run_id]
    execution.began = execution.ended = run.nominal_time.timestamp()
    evidence.disconnections.clear()
    return run, execution


def time_out_a_prompt_job(evidence):
    run, _ = a_prompt_success(evidence, "prompt-timeout-0")
    rewrite(evidence, run, state="timed_out")
    return run.run_id


def lose_a_job_and_correct_the_ledger(evidence):
    run, execution = a_prompt_success(evidence, "prompt-skip-0")
    evidence.terminated_tries.add((run.run_id, execution.try_number))
    return run.run_id


def retry_a_success(evidence):
    run, _ = a_prompt_success(evidence, "prompt-timeout-0")
    rewrite(evidence, run, try_number=run.try_number + 1)
    return run.run_id


def alarm_and_retract(evidence):
    run, _ = a_prompt_success(evidence, "prompt-deadline-0")
    about = {"schedule": run.schedule, "nominal_time": run.nominal_time, "last_nominal_time": None}
    evidence.violations.append(replace(evidence.violations[0], **about, retracted_time=run.close_time))
    return run.run_id


def skip_behind_a_finished_run(evidence):
    run, _ = a_prompt_success(evidence, "prompt-skip-0")
    later = {"run_id": "later", "nominal_time": run.nominal_time + timedelta(seconds=2)}
    evidence.runs.append(replace(run, **later, state="skipped", reason="overlap", blocked_by=run.run_id))
    return run.run_id


def a_step(evidence, name):
    return evidence.rows_by_id()[a_success(evidence, "steps-0").steps[name].run_id]


def begin_a_step_early(evidence):
    execution_of(evidence, a_step(evidence, "join")).began = execution_of(
        evidence, a_step(evidence, "left")
    ).began


def give_a_step_another_s_result(evidence):
    execution_of(evidence, a_step(evidence, "report")).results["join"] = "another"


def leave_a_step_open(evidence):
    step = a_step(evidence, "report")
    evidence.steps[evidence.steps.index(step)] = replace(step, state="deferred", close_time=None)


def hide_a_failed_step(evidence):
    step = a_step(evidence, "report")
    evidence.steps[evidence.steps.index(step)] = replace(step, state="failed")


def begin_a_dependant_early(evidence):
    run = a_success(evidence, "dependant-0")
    execution_of(evidence, run).began = run.nominal_time.timestamp()


def strand_a_dependant(evidence):
    run = a_success(evidence, "dependant-0")
    for execution in evidence.executions:
        execution.began = execution.ended = run.nominal_time.timestamp()
    evidence.disconnections.clear()
    rewrite(evidence, run, state="missed", reason="upstream_timeout")


def overfill_the_pool(evidence):
    evidence.pool_slots -= 1


def leak_a_slot(evidence):
    evidence.pools[0] = replace(evidence.pools[0], in_use=1)


def leave_a_run_open(evidence):
    rewrite(evidence, a_success(evidence), state="queued")


def leave_a_dead_letter(evidence):
    evidence.dead_letters += 1


FORGERIES = {
    lose_a_due_time: "each due time has one outcome",
    lose_the_last_due_time: "each due time has one outcome",
    record_a_due_time_twice: "each due time has one outcome",
    drop_a_start: "only a policy drops a start",
    run_a_try_twice: "no try ran twice",
    overlap_two_runs: "no slot had two holders",
    invent_a_success: "each success really ran",
    run_off_the_record: "what ran is in the ledger",
    lose_a_completion: "what ran is in the ledger",
    lose_the_violations: "each breached deadline has one violation",
    alarm_twice: "each breached deadline has one violation",
    alarm_falsely: "each breached deadline has one violation",
    begin_a_step_early: "no step began before its predecessors",
    give_a_step_another_s_result: "no step began before its predecessors",
    leave_a_step_open: "each step has the right outcome",
    hide_a_failed_step: "each step has the right outcome",
    begin_a_dependant_early: "no run began before its upstreams",
    strand_a_dependant: "no run was stranded behind its upstreams",
    overfill_the_pool: "the pool was never over its limit",
    leak_a_slot: "no slot of the pool leaked",
    leave_a_run_open: "everything settled",
    leave_a_dead_letter: "no dead letters or errors",
}
# Each returns the id of the run that it wrongs.
FALSE_VERDICTS = {
    time_out_a_prompt_job: "no healthy job was timed out or lost",
    lose_a_job_and_correct_the_ledger: "no healthy job was timed out or lost",
    retry_a_success: "no success was retried",
    alarm_and_retract: "no met deadline raised an alarm",
    skip_behind_a_finished_run: "no start was skipped for a finished run",
}


def test_each_check_has_a_forgery():
    assert {*FORGERIES.values(), *FALSE_VERDICTS.values()} == set(CHECKS)


@pytest.mark.parametrize("forge", FORGERIES, ids=lambda forge: forge.__name__)
def test_the_audit_catches(evidence, forge):
    forged = copy.deepcopy(evidence)
    forge(forged)
    promise = FORGERIES[forge]
    assert set(audit(forged)[promise]) - set(audit(evidence)[promise])


@pytest.mark.parametrize("forge", FALSE_VERDICTS, ids=lambda forge: forge.__name__)
def test_the_audit_catches_a_false_verdict_unless_the_worker_was_cut_off(evidence, forge):
    forged = copy.deepcopy(evidence)
    run_id = forge(forged)

    def is_caught():
        return any(run_id in problem for problem in audit(forged)[FALSE_VERDICTS[forge]])

    assert is_caught()
    forged.disconnections.append(Disconnection({each.pid for each in forged.executions}, 0, math.inf))
    assert not is_caught()
