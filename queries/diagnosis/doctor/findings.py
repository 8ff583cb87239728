"""Puts the answer of `doctor` together: a finding for each kind of symptom, and those that go on first."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, get_args

from ....messages.amounts import counted, format_duration
from ....messages.diagnoses import Affected, Fault, Finding, FindingCode, Severity
from ....messages.instants import optional_datetime
from ....messages.names import name_of, split_key
from ....rules.runs.model import Run
from ..run_times import callback_latency, first_sent_time, generate_latency
from ..wording import excerpt
from .cases import Case, Symptom
from .dependants import Found, Holdup, with_dependants
from .job_symptoms import job_symptoms
from .overlap_symptoms import overlap_symptoms
from .pool_symptoms import pool_symptoms
from .queue_symptoms import queue_symptoms
from .remedies import REMEDIES, remedy_for
from .system_symptoms import system_symptoms
from .upstream_symptoms import upstream_symptoms
from .window_symptoms import window_symptoms

_MAX_EVIDENCE_LINES = 5
_SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_TOLD_BY_DELAYS = ("generator_late", "publish_late", "slow_completions", "job_outlasts_interval")
# A symptom on the left says all that these others would, if they have the same cause.
_COVERS: dict[FindingCode, tuple[FindingCode, ...]] = {
    "no_consumers": ("slow_pickup", "failing_runs", "missed_runs"),
    "buffer_overruns": ("missed_runs",),
    "unknown_upstream": ("missed_runs",),
    "upstream_cycle": ("missed_runs",),
}


class General(NamedTuple):
    """Something that is wrong with the installation or the question, whatever the schedules show."""

    severity: Severity
    evidence: str
    since: float | None = None


class _Group(NamedTuple):
    code: FindingCode
    is_ongoing: bool
    fault: Fault


def general_findings(
    unowned_since: Mapping[int, float | None],
    dead_letters: int,
    clock_faults: Mapping[str, str],
    unmatched_labels: Mapping[str, str],
    log_outage: tuple[float, str] | None,
) -> dict[FindingCode, General]:
    general: dict[FindingCode, General] = {}
    since = min(filter(None, unowned_since.values()), default=None)
    if clock_faults:
        faults = " ".join(f"On {node}, {fault}." for node, fault in clock_faults.items())
        general["wrong_clock"] = General("critical" if unowned_since else "warning", faults)
    if unowned_since:
        shards = f"{counted(len(unowned_since), 'shard')} unowned: {', '.join(map(str, unowned_since))}."
        general["unowned_shard"] = General("critical", shards, since)
    if dead_letters:
        general["dead_letters"] = General("warning", f"{counted(dead_letters, 'message')} in dueline.dead.")
    if log_outage:
        began, error = log_outage
        general["logs_unavailable"] = General("warning", f"The last error: {excerpt(error)}.", began)
    if unmatched_labels:
        labels = " and ".join(excerpt(f"{name}={value}") for name, value in unmatched_labels.items())
        general["nothing_selected"] = General("warning", f"No schedule that was asked about has {labels}.")
    return general


def findings_of(
    cases: Iterable[Case],
    holdups: Sequence[Holdup],
    general: Mapping[FindingCode, General],
    since: float,
    limit: int,
) -> list[Finding]:
    """Returns all that goes on, and what has ended from `since` on. Each names up to `limit` schedules."""
    groups: dict[_Group, list[Found]] = {_Group(code, True, REMEDIES[code].fault): [] for code in general}
    symptoms = [(case, symptom) for case in cases for symptom in _symptoms(case)]
    for case, symptom in with_dependants(symptoms, holdups):
        if (symptom.period.until or since) >= since:
            group = _Group(symptom.code, symptom.is_ongoing, symptom.fault or REMEDIES[symptom.code].fault)
            groups.setdefault(group, []).append((case, symptom))
    findings = [_finding(group, found, general.get(group.code), limit) for group, found in groups.items()]
    codes = list(REMEDIES)
    return sorted(findings, key=lambda f: (not f.ongoing, _SEVERITIES.index(f.severity), codes.index(f.code)))


def _symptoms(case: Case) -> Iterator[Symptom]:
    """Yields a schedule's symptoms, without those that one which goes on already tells of."""
    kinds = (
        system_symptoms,
        window_symptoms,
        upstream_symptoms,
        pool_symptoms,
        queue_symptoms,
        overlap_symptoms,
        job_symptoms,
    )
    symptoms = list(chain.from_iterable(kind(case) for kind in kinds))
    ongoing = [symptom for symptom in symptoms if symptom.is_ongoing]
    covered = {(code, each.cause) for each in ongoing for code in _COVERS.get(each.code, ())}
    for symptom in symptoms:
        is_superseded = not symptom.is_ongoing and any(each.code == symptom.code for each in ongoing)
        if not is_superseded and (symptom.code, symptom.cause) not in covered:
            yield symptom


def _finding(group: _Group, found: list[Found], general: General | None, limit: int) -> Finding:
    worst: dict[str, Found] = {}
    for case, symptom in sorted(found, key=lambda f: (_SEVERITIES.index(f[1].severity), -f[1].weight)):
        worst.setdefault(case.record.key, (case, symptom))
    named = list(worst.values())[:limit]
    severity = general.severity if general else named[0][1].severity if group.is_ongoing else "info"

    evidence = [general and general.evidence, *(symptom.evidence for _, symptom in named)]
    # What is stuck right now has not yet left a delay in the ledger.
    if group.code in _TOLD_BY_DELAYS and severity != "critical":
        evidence.insert(0, _delay_figures(named[0][0]))
    lines = list(dict.fromkeys(filter(None, evidence)))[:_MAX_EVIDENCE_LINES]
    periods = [symptom.period for _, symptom in found]
    beginnings = [general and general.since, *(period.since for period in periods)]
    remedy = REMEDIES[group.code]
    # Those that do no harm, such as a pause by definition, do not count beside those that do.
    counted_keys = [key for key, (_, each) in worst.items() if severity == "info" or each.severity != "info"]
    return Finding(
        code=group.code,
        severity=severity,
        fault=group.fault,
        summary=remedy.summary if group.is_ongoing else remedy.past_summary,
        evidence=lines or [f"{name_of(case.record.key)}: {symptom.detail}." for case, symptom in named[:1]],
        schedules=[_affected(case, symptom) for case, symptom in named],
        schedule_count=len(worst),
        remedy=remedy_for(group.code, *(named[0] if named else (None, None))),
        ongoing=group.is_ongoing,
        since=optional_datetime(min(filter(None, beginnings), default=None)),
        until=optional_datetime(max((period.until for period in periods if period.until), default=None)),
        namespaces=dict(Counter(split_key(key)[0] for key in counted_keys)),
    )


def _affected(case: Case, symptom: Symptom) -> Affected:
    run_id = symptom.run.run_id if symptom.run else symptom.run_id
    since, until = map(optional_datetime, symptom.period)
    key, dependants = case.record.key, list(symptom.dependants)
    return Affected(*split_key(key), symptom.detail, run_id, symptom.cause, since, until, dependants)


def _delay_figures(case: Case) -> str | None:
    """Returns a sentence with the four delays that tell the faults apart."""
    runs = [run for run in case.recent if not run.manual]
    if not runs:
        return None

    def worst(measure: Callable[[Run], float]) -> str:
        return format_duration(max(map(measure, runs)))

    return (
        f"{name_of(case.record.key)}, at worst: generate latency {worst(generate_latency)}, "
        f"action delay {worst(lambda run: _sent_after(run, run.desired_time))}, "
        f"end-to-end delay {worst(lambda run: _sent_after(run, run.actual_time))}, "
        f"callback latency {worst(callback_latency)}."
    )


def _sent_after(run: Run, time: float) -> float:
    return (first_sent_time(run) or time) - time
