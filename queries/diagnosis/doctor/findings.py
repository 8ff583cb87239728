"""Puts the answer of `doctor` together: one finding for each kind of symptom, worst first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import get_args

from ....messages.amounts import counted, format_duration
from ....messages.diagnoses import Affected, Finding, FindingCode, Severity
from ....messages.names import name_of, split_key
from ....rules.runs.model import Run
from ..run_times import callback_latency, first_sent_time, generate_latency
from .cases import Case, Symptom
from .job_symptoms import job_symptoms
from .overlap_symptoms import overlap_symptoms
from .queue_symptoms import queue_symptoms
from .remedies import REMEDIES, remedy_for
from .system_symptoms import system_symptoms

_MAX_SCHEDULES_NAMED = 20
_MAX_EVIDENCE_LINES = 5
_SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_TOLD_BY_DELAYS = ("generator_late", "publish_late", "slow_completions", "job_outlasts_interval")

_Found = tuple[Case, Symptom]


def findings_of(
    cases: Iterable[Case], unowned_shards: Sequence[int], dead_letters: int, clock_faults: Mapping[str, str]
) -> list[Finding]:
    general: dict[FindingCode, tuple[Severity, str]] = {}
    if clock_faults:
        faults = " ".join(f"On {node}, {fault}." for node, fault in clock_faults.items())
        general["wrong_clock"] = "critical" if unowned_shards else "warning", faults
    if unowned_shards:
        shards = ", ".join(map(str, unowned_shards))
        general["unowned_shard"] = "critical", f"{counted(len(unowned_shards), 'shard')} unowned: {shards}."
    if dead_letters:
        general["dead_letters"] = "warning", f"{counted(dead_letters, 'message')} in dueline.dead."

    found: dict[FindingCode, list[_Found]] = {code: [] for code in REMEDIES}
    for case in cases:
        kinds = (system_symptoms, queue_symptoms, overlap_symptoms, job_symptoms)
        for symptom in chain.from_iterable(kind(case) for kind in kinds):
            found[symptom.code].append((case, symptom))
    findings = [
        _finding(code, its, general.get(code)) for code, its in found.items() if its or code in general
    ]
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def _finding(code: FindingCode, found: list[_Found], general: tuple[Severity, str] | None) -> Finding:
    worst: dict[str, _Found] = {}
    for case, symptom in sorted(found, key=lambda f: (_SEVERITIES.index(f[1].severity), -f[1].weight)):
        worst.setdefault(case.record.key, (case, symptom))
    named = list(worst.values())[:_MAX_SCHEDULES_NAMED]

    evidence = [general and general[1], *(symptom.evidence for _, symptom in named)]
    # What is stuck right now has not yet left a delay in the ledger.
    if code in _TOLD_BY_DELAYS and named[0][1].severity != "critical":
        evidence.insert(0, _delay_figures(named[0][0]))
    lines = list(dict.fromkeys(filter(None, evidence)))[:_MAX_EVIDENCE_LINES]
    remedy = REMEDIES[code]
    return Finding(
        code=code,
        severity=general[0] if general else named[0][1].severity,
        fault=(named and named[0][1].fault) or remedy.fault,
        summary=remedy.summary,
        evidence=lines or [f"{name_of(case.record.key)}: {symptom.detail}." for case, symptom in named[:1]],
        schedules=[
            Affected(*split_key(case.record.key), symptom.detail, symptom.run.run_id if symptom.run else None)
            for case, symptom in named
        ],
        schedule_count=len(worst),
        remedy=remedy_for(code, *(named[0] if named else (None, None))),
    )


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
