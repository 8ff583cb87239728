"""The end of a seed: whether all has come to rest, and whether the store then tells the truth."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dueline.actors.metrics import Metrics
from dueline.broker import topology
from dueline.messages.names import shard_of
from dueline.rules.runs.model import Revision, Run
from dueline.rules.troubles import KIND_OF_STATE
from dueline.store.records import unpack_deadline_record, unpack_run, unpack_schedule, unpack_violation
from tests.simulator import incidents
from tests.simulator.deadline_oracle import DeadlineOracle
from tests.simulator.oracle import Oracle
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise

if TYPE_CHECKING:
    from tests.simulator.simulation import Simulation

_LEFT_OVER = {
    "open runs": "SELECT key, nominal_time, state FROM runs WHERE close_time IS NULL",
    "open steps": "SELECT key, nominal_time, position, state FROM step_runs WHERE close_time IS NULL",
    "waiters of pools": "SELECT pool, run_id FROM pool_waiters",
    "slots that have leaked": "SELECT pool, run_id FROM pool_grants",
    "schedules with work": "SELECT key FROM schedules WHERE next_time IS NOT NULL OR wake_time IS NOT NULL",
    "deadlines not judged": "SELECT key FROM deadlines WHERE wake_time IS NOT NULL",
    "changes that the monitor has not read": "SELECT key FROM touches",
    "notices not sent": "SELECT notice_id FROM outbox",
}
# Metrics, each with the auditor's count that its sum over all labels must equal.
_TOTALS = {
    "overlap_skipped_total": ("runs", "skipped", "overlap"),
    "buffer_overruns_total": ("runs", "missed", "buffer_overrun"),
    "action_success_total": ("confirms",),
    "action_delay_count": ("timed confirms",),
    "action_e2e_delay_count": ("timed confirms",),
}


def unsettled(simulation: "Simulation") -> str | None:
    store, nodes = simulation.store, simulation.nodes
    if simulation.requests.unanswered or not all(job.is_over for job in simulation.workers.jobs):
        return "a request has no answer, or a job has not ended"
    for what, query in _LEFT_OVER.items():
        if rows := simulation.database.connection.execute(query).fetchall():
            return f"{what}: {rows}"
    served = sorted(
        (fence.shard, node.name, fence.range_id) for node in nodes for fence in node.fences.values()
    )
    shares = [len(node.fences) for node in nodes if node.is_running]
    if served != store.leases.shards() or max(shares, default=2) - min(shares, default=0) > 1:
        return f"the shards are not shared out: {served}"
    return None


def audit(simulation: "Simulation") -> None:
    if simulation.storm.has_leap:
        # A reset removes runs and violations that were announced and counted.
        _check_return_from_leap(simulation)
        return
    simulation.auditor.verdicts.check_time_limits()
    _check_schedules(simulation)
    _check_alarms(simulation)
    _check_incidents(simulation)
    _check_troubles(simulation)
    _check_metrics(simulation)


def _check_schedules(simulation: "Simulation") -> None:
    stage, jobs = simulation.stage, simulation.workers.jobs
    for report in (report for job in jobs if job.task_id for report in job.reports):
        report.is_answered = report.name not in stage.harmed_reports  # Celery's has arrived unless harmed
    windows = ()
    if checks := simulation.auditor.pipeline_checks:
        checks.windows.check_pauses_have_ended()
        checks.repairs.check_answers()
        windows = checks.windows.terms, checks.windows.holds
    for plan in simulation.producers.plans:
        revisions, runs = _revisions(simulation, plan), _runs(simulation, plan)
        oracle = Oracle(plan, revisions, runs)
        oracle.check_due_times()
        oracle.check_manual_runs()
        query = "SELECT record FROM violations WHERE key = ?"
        violations = [
            unpack_violation(r) for (r,) in simulation.database.connection.execute(query, [plan.key])
        ]
        steps, skip_readings = simulation.auditor.ledger.steps, simulation.auditor.skip_readings
        deadlines = DeadlineOracle(plan, revisions, runs, steps, *windows, skip_readings=skip_readings)
        deadlines.check_deadlines(violations, jobs, stage)
        deadlines.check_hasty_alarms(simulation.auditor.hasty_alarms, jobs, stage)


def _check_return_from_leap(simulation: "Simulation") -> None:
    """Checks that every time since the clock's return was dealt with when it came, and not in the leap."""
    now = simulation.stage.clock.now
    for plan in simulation.producers.plans:
        revisions = _revisions(simulation, plan)
        revisions = revisions[
            max((place for place, (revision, *_) in enumerate(revisions) if revision.recovered), default=0) :
        ]
        runs = [run for run in _runs(simulation, plan) if run.nominal_time > revisions[0][0].after]
        if stranded := [each for each, *_ in revisions if each.after > now]:
            raise BrokenPromise("no cursor is stranded", f"{plan.name}: {stranded}")
        # A cursor that is less than a minute ahead is left to wait.
        reach = simulation.stage.retaken_times[shard_of(plan.key, simulation.store.shard_count)] + 60
        of_the_leap = [run for run in runs if not run.manual and run.buffered_time > now]
        if stranded := [r.run_id for r in of_the_leap if (r.last_nominal_time or r.nominal_time) > reach]:
            raise BrokenPromise("no cursor is stranded", str(stranded))
        Oracle(plan, revisions, runs).check_due_times()


def _revisions(simulation: "Simulation", plan: Plan) -> list[tuple[Revision, dict, float]]:
    schedules, key = simulation.store.schedules, plan.key
    revisions = schedules.revisions_after([(key, 0)])[key]
    stored = schedules.definitions({(key, revision.definition_revision) for revision in revisions})
    sent = {number: plan.definitions[int(each.description)] for (_, number), each in stored.items()}
    readings = simulation.auditor.latest_readings
    return [
        (revision, sent[revision.definition_revision], readings[key, revision.number])
        for revision in revisions
    ]


def _runs(simulation: "Simulation", plan: Plan) -> list[Run]:
    rows = simulation.database.connection.execute("SELECT record FROM runs WHERE key = ?", [plan.key])
    return [unpack_run(record) for (record,) in rows]


def _check_alarms(simulation: "Simulation") -> None:
    execute = simulation.database.connection.execute
    raised, retracted = execute("SELECT count(*), coalesce(sum(retracted), 0) FROM violations").fetchone()
    notices = _notices(simulation)
    told = Counter(kind for kind, _ in {(notice["type"], notice.get("id")) for notice in notices})
    if (told["SLA_ALARM"], told["SLA_RETRACTED"]) != (raised, retracted):
        raise BrokenPromise("each violation is announced", f"{raised} raised, {retracted} retracted: {told}")
    (reported,) = execute("SELECT coalesce(sum(count), 0) FROM compliance WHERE outcome <> 'met'").fetchone()
    if reported != raised - retracted:
        raise BrokenPromise(
            "each breached deadline has one violation", f"{raised - retracted} stand, {reported} are reported"
        )


def _check_incidents(simulation: "Simulation") -> None:
    execute, stage, notices = simulation.database.connection.execute, simulation.stage, _notices(simulation)
    streaks = incidents.streaks_by_key(notices)
    if stage.has_sound_clocks:
        for plan in simulation.producers.plans:
            incidents.check_against_ledger(
                streaks[f"{plan.key}#runs"], _runs(simulation, plan), simulation.auditor.ledger.steps
            )
    schedules = {key: unpack_schedule(record) for key, record in execute("SELECT key, record FROM schedules")}
    deadlines = {
        key: unpack_deadline_record(record) for key, record in execute("SELECT key, record FROM deadlines")
    }
    open_keys = set()
    for subject, records in (("runs", schedules), ("deadlines", deadlines)):
        for key in (key for key, record in records.items() if record.incident):
            if schedules[key].status == "deleted":
                raise BrokenPromise("a deleted schedule has no incident", f"{key}: {subject}")
            open_keys.add(f"{key}#{subject}")
    incidents.check_pages(notices, open_keys)
    stage.reached.update(f"{n['kind']}: {n['resolution']}" for n in notices if "resolution" in n)


def _notices(simulation: "Simulation") -> list[dict]:
    return [json.loads(message.body) for message in simulation.stage.broker.queues[topology.NOTICES].history]


def _check_troubles(simulation: "Simulation") -> None:
    """Checks that each failure or miss that no success has followed is noted, so that `doctor` finds it."""
    for plan in simulation.producers.plans:
        deletions = [each.time for each, *_ in _revisions(simulation, plan) if each.status == "deleted"]
        history, runs = simulation.store.troubles.history(plan.key, 0), _runs(simulation, plan)
        mended = max([0, *deletions, *(run.close_time for run in runs if run.state in ("succeeded", "sent"))])
        if not simulation.stage.has_sound_clocks:
            # After a jump back, a repeat of a watched job's success counts as an earlier one in its row.
            mended = max(mended, history.record.last_result_time)
        unmended = {KIND_OF_STATE.get(run.state) for run in runs if run.close_time > mended} - {None}
        if history.record.status != "deleted" and unmended - {each.kind for each in history.noted}:
            raise BrokenPromise("standing trouble is noted", f"{plan.name}: {unmended}, {history.noted}")


def _check_metrics(simulation: "Simulation") -> None:
    metrics, countable = [node.metrics for node in simulation.nodes], simulation.auditor.countable
    shown = Counter()
    for quantity, labels in (("runs", ("state", "reason")), ("sla_violations", ("violation_type",))):
        for values, amount in _total(metrics, f"schedule_{quantity}_total", *labels).items():
            shown[quantity, *values] = amount
    expected = Counter({what: count for what, count in countable.items() if what[1:]})
    for name, what in _TOTALS.items():
        shown[name], expected[name] = sum(_total(metrics, f"schedule_{name}").values()), countable[what]
    # A run whose first confirms were those of a step's first try and of another's retry may count either.
    for name in ("action_delay_count", "action_e2e_delay_count"):
        expected[name] += min(max(0, shown[name] - expected[name]), countable["confirms that may be timed",])
    for state in ("failed", "timed_out", "lost"):
        first, success = ("runs", state, ""), ("runs", "succeeded", "")
        count = min(
            max(0, shown[first] - expected[first]), countable[f"successes that may count as {state}",]
        )
        expected.update({first: count, success: -count})
    # Only the misses of an active schedule count, and a row does not say whether it was one.
    for (reason,), amount in _total(metrics, "schedule_missed_catchup_window_total", "reason").items():
        shown[reason], expected[reason] = amount, min(amount, countable["runs", "missed", reason])
    if +shown != +expected:
        detail = f"too many {dict(shown - expected)}, too few {dict(expected - shown)}"
        raise BrokenPromise("metrics agree with the ledger", detail)
    if refused := int(_total(metrics, "dueline_fence_rejections_total")[()]):
        simulation.stage.reached["write refused by the fence"] += refused


def _total(all_metrics: Sequence[Metrics], name: str, *labels: str) -> dict[tuple[str, ...], float]:
    """A counter, summed over the nodes, by the values of some of its labels."""
    sums: dict[tuple[str, ...], float] = {}
    for metrics in all_metrics:
        for family in metrics.registry.restricted_registry([name]).collect():
            for sample in family.samples:
                key = tuple(sample.labels[label] for label in labels)
                sums[key] = sums.get(key, 0) + sample.value
    return sums
