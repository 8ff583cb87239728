"""Finds the root of each pipeline that is held up, so that it is reported once, with its dependants."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ....messages.definition import Definition
from ....messages.identities import Scope, is_within
from ....messages.instants import format_instant
from ....messages.names import name_of, split_key
from ....messages.states import Cause
from ....rules.runs.model import ScheduleRecord
from ....rules.sla.causes import fault_of_root
from ....rules.sla.latest_starts import Job
from ....rules.sla.model import DeadlineRecord
from ....rules.sla.roots import Link, Roots
from .cases import Case, Period, Symptom, fault_of

_MAX_NAMES_TOLD = 5
# The findings about the root that its dependants are listed in, the most telling first.
_OF_THE_ROOT = (
    *("no_consumers", "start_vanished", "failing_runs", "missed_runs"),
    *("run_open_too_long", "slow_pickup", "long_pause"),
)

Found = tuple[Case, Symptom]


class Holdup(NamedTuple):
    """A schedule that waits for another's run, which is at the root."""

    dependant: str
    root: Job
    run_id: str | None
    cause: Cause
    words: str
    since: float
    # If not, the wait may be an ordinary one: the root has not failed, and no deadline is in danger.
    is_trouble: bool


def holdups_of(
    dependants: Sequence[Case], deadline_records: Iterable[DeadlineRecord], roots: Roots, readable: Scope
) -> list[Holdup]:
    """Returns, for each of these schedules that another holds up, the root of its first such time."""
    pipeline, holdups = roots.outlooks.pipeline, []
    records, now = {record.key: record for record in deadline_records}, pipeline.now
    for case in dependants:
        key, record = case.record.key, records.get(case.record.key)
        troubled = [time for time, _ in record.forecast.roots] if record and record.forecast else []
        troubled += [each.nominal_time for each in case.standing if each.cause == "upstream"]
        for time in dict.fromkeys([*troubled, *_waiting_times(case)]):
            chain = roots.chain(pipeline.end_of(key, time), now)
            link = chain[-1]
            root, faults = link.ancestor, case.upstream_faults
            has_own_finding = root.job.key in (*faults.cycle, *dict(faults.unusable))
            if root.job.key != key and root.status != "done" and not has_own_finding:
                cause, words = fault_of_root(pipeline, link, key, now)
                since = min(now, root.end_time or root.due_time)
                is_trouble = time in troubled or root.status == "failed"
                run_id = root.run_id if root.run else None
                holdup = Holdup(key, root.job, run_id, cause, words, since, is_trouble)
                holdups.append(_as_far_as_readable(holdup, chain, readable))
                break
    return holdups


def with_dependants(found: Sequence[Found], holdups: Sequence[Holdup]) -> Iterator[Found]:
    """Yields the symptoms, with each root's dependants in one of its own or in a new one.

    That stands for the runs that they have missed, unless another namespace would then hear of nothing.
    """
    by_root: dict[str, list[Holdup]] = {}
    for holdup in holdups:
        by_root.setdefault(holdup.root.key, []).append(holdup)
    told = {each.dependant for each in holdups if split_key(each.dependant)[0] == split_key(each.root.key)[0]}
    own = [each for each in found if each[1].is_ongoing and each[1].code in _OF_THE_ROOT]
    chosen = {case.record.key: symptom for case, symptom in sorted(own, key=_least_telling_first)}
    root_keys = {each.dependant: each.root.key for each in holdups}
    for case, symptom in found:
        key = case.record.key
        if (
            key in root_keys
            and symptom.is_ongoing
            and (symptom.code, symptom.cause) == ("deadlines_breached", "upstream")
        ):
            symptom = symptom._replace(detail=f"{symptom.detail}; the root is {name_of(root_keys[key])}")
        if key in by_root and symptom is chosen.get(key):
            yield case, _listing(symptom, by_root.pop(key))
        elif not (key in told and (symptom.code, symptom.cause) == ("missed_runs", "upstream")):
            yield case, symptom
    for key, its in by_root.items():
        if first := next((each for each in its if each.is_trouble), None):
            case = Case(
                now=first.since,
                since=first.since,
                record=ScheduleRecord(key),
                definition=Definition(),
                runs=[],
                known={},
            )
            yield case, _listing(_blocking(first), its)


def _as_far_as_readable(holdup: Holdup, chain: Sequence[Link], readable: Scope) -> Holdup:
    """Replaces a root that the reader may not read by the upstream at which the chain leaves its view."""
    if is_within(readable, holdup.root.key):
        return holdup
    job = next(link.ancestor.job for link in chain if not is_within(readable, link.ancestor.job.key))
    return holdup._replace(
        root=job._replace(step=""), run_id=None, cause="upstream", words="has not succeeded"
    )


def _waiting_times(case: Case) -> list[int]:
    waiting = (run for run in case.open_runs if any(each.kind == "upstream" for each in run.waiting_for))
    return [run.nominal_time for run in waiting][:1]


def _least_telling_first(found: Found) -> int:
    return -_OF_THE_ROOT.index(found[1].code)


def _blocking(holdup: Holdup) -> Symptom:
    step = f'its step "{holdup.root.step}"' if holdup.root.step.strip() else "it"
    detail = f"{step} {holdup.words}, for the due time {format_instant(holdup.root.nominal_time)}"
    fault = fault_of(holdup.cause)
    return Symptom(
        "blocked_dependants",
        "warning",
        detail,
        Period(holdup.since),
        fault=fault,
        cause=holdup.cause,
        run_id=holdup.run_id,
    )


def _listing(symptom: Symptom, holdups: Iterable[Holdup]) -> Symptom:
    keys = sorted(each.dependant for each in holdups)
    names = ", ".join(map(name_of, keys[:_MAX_NAMES_TOLD]))
    more = f" and {len(keys) - _MAX_NAMES_TOLD:,} more" if keys[_MAX_NAMES_TOLD:] else ""
    return symptom._replace(
        detail=f"{symptom.detail}; it holds up {names}{more}",
        # A pause that is meant does no harm until something waits for it.
        severity="warning" if symptom.severity == "info" else symptom.severity,
        weight=symptom.weight + len(keys),
        dependants=tuple(keys),
    )
