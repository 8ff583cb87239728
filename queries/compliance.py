"""Lists violations, and reports the share of deadlines that were met."""

import json
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from ..messages.commands import ListViolations, SlaReport
from ..messages.errors import Refusal, unknown
from ..messages.identities import Scope
from ..messages.instants import to_datetime
from ..messages.names import ALL_NAMESPACES, schedule_key, split_key
from ..messages.replies import Page
from ..messages.violations import (
    ComplianceReport,
    DeadlineCompliance,
    GroupCompliance,
    Margin,
    Violation,
    ViolationType,
)
from ..rules.access import violation_with_root_within
from ..rules.sla.alarms import violation_of
from ..store.shard.rows import ViolationKey
from ..store.store import Store
from .paging import bad_page, chosen_states, page_of

_GROUPINGS = ("schedule", "namespace", "day", "label:NAME")


class ZonedViolation(NamedTuple):
    violation: Violation
    timezone: str  # the schedule's, as it was then


def list_violations(store: Store, query: ListViolations, readable: Scope) -> Page[Violation]:
    page = list_zoned_violations(store, query, readable)
    return Page([each.violation for each in page.items], page.next_page)


def list_zoned_violations(store: Store, query: ListViolations, readable: Scope) -> Page[ZonedViolation]:
    states = chosen_states(query, ("standing", "retracted"))
    retracted = states == ["retracted"] if len(states) == 1 else None
    rows = store.listings.violations(query, retracted, _page_start(query), query.limit + 1)
    found = (
        ZonedViolation(violation_of(key, violation_with_root_within(readable, stored)), stored.timezone)
        for key, stored in rows
    )
    return page_of(found, query.limit, lambda each: _page_token(each.violation))


def grouping_of(written: str) -> tuple[str, str | None]:
    """Returns what a report is grouped by, and the name of the label if it is by one."""
    by, _, label = written.partition(":")
    if not (label.isprintable() and label if by == "label" else written in _GROUPINGS):
        raise Refusal(f"by: {unknown(written, _GROUPINGS)}")
    return by, label or None


def sla_report(store: Store, query: SlaReport) -> ComplianceReport:
    by, label = grouping_of(query.by)
    counts, margins = store.listings.totals(query, by, label)

    outcomes: defaultdict[str | None, dict[tuple[str, ViolationType], Counter[Any]]] = defaultdict(dict)
    for count in counts:
        if count.amount:
            deadline = (count.step, count.violation_type)
            outcomes[count.group].setdefault(deadline, Counter())[count.outcome] += count.amount
    worst = {
        (m.group, m.step, m.violation_type): Margin(
            round(m.seconds, 3), *split_key(m.key), to_datetime(m.nominal_time)
        )
        for m in margins
    }
    groups, omits_namespace = [], by == "schedule" and query.namespace != ALL_NAMESPACES
    for group in sorted(outcomes, key=lambda group: (group is None, group)):
        # The run's own deadlines come before its steps', and a start before an end.
        ordered = sorted(
            outcomes[group].items(), key=lambda item: (item[0][0], item[0][1] == "END_TIME_BREACH")
        )
        deadlines = [
            DeadlineCompliance(
                step=step or None,
                violation_type=violation_type,
                **_shares(its_outcomes),
                causes={cause: amount for cause, amount in its_outcomes.most_common() if cause != "met"},
                worst_margin=worst.get((group, step, violation_type)),
            )
            for (step, violation_type), its_outcomes in ordered
        ]
        name = split_key(group)[1] if group and omits_namespace else group
        totals = sum(outcomes[group].values(), Counter[Any]())
        groups.append(GroupCompliance(group=name, **_shares(totals), deadlines=deadlines))
    return ComplianceReport(query.by, groups)


def _shares(outcomes: Counter[Any]) -> dict[str, Any]:
    due, met = outcomes.total(), outcomes["met"]
    # Rounded down, so that one violation in many never reads as 100.
    return {"due": due, "met": met, "breached": due - met, "compliance": met * 10_000 // due / 100}


def _page_token(violation: Violation) -> str:
    key = schedule_key(violation.namespace, violation.schedule)
    return json.dumps(
        [int(violation.nominal_time.timestamp()), key, violation.violation_type, violation.step or ""]
    )


def _page_start(query: ListViolations) -> ViolationKey | None:
    if query.page is None:
        return None
    try:
        match json.loads(query.page[:2_000]):
            case [int(time), str(key), str(kind), str(step)] if (
                0 <= time < 2**40 and (key + kind + step).isprintable()
            ):
                return ViolationKey(time, key, kind, step)
    except (ValueError, RecursionError):
        pass
    raise bad_page(query)
