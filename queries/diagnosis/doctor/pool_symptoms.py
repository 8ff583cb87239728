"""Finds pools that a schedule names but that do not exist, and pools that hold its starts up."""

from collections.abc import Iterator

from ....messages.amounts import counted, format_duration
from ....messages.diagnoses import Severity
from ....messages.pools import PoolRecord
from ..pool_limits import slots_of
from ..wording import excerpt
from .cases import LATE_SECONDS, Case, Period, Symptom, due_times

# Waiting is what a pool is for, so only a wait this long, or one that costs due times, is a warning.
LONG_WAIT_SECONDS = 3_600.0


def pool_symptoms(case: Case) -> Iterator[Symptom]:
    dropped = [run for run in case.recent if run.cause == "pool" and run.state in ("skipped", "missed")]
    is_waiting = False
    for name, pool in case.pools.items():
        count, since = case.pool_waits.get(name, (0, None))
        waited = case.now - (since or case.now)
        waiting = f"{counted(count, 'start')} waiting up to {format_duration(waited)}"
        is_waiting |= count > 0 and (waited >= LATE_SECONDS or pool is None or pool.state == "unknown")
        severity: Severity
        if pool is None or pool.state == "unknown":
            detail = f"the pool {excerpt(name)} does not exist" + f", with {waiting}" * bool(count)
            severity = "critical" if count else "warning"
            yield Symptom("unknown_pool", severity, detail, Period(since), weight=waited, subject=name)
        elif pool.state == "deleted":
            detail = f"the pool {excerpt(name)} was deleted, so it limits nothing"
            yield Symptom("unknown_pool", "info", detail, Period(None), subject=name)
        elif waited >= LATE_SECONDS:
            lost = due_times([run for run in dropped if (run.close_time or 0.0) >= (since or 0.0)])
            detail = f"{waiting} for the pool {excerpt(name)}"
            detail += f", and {counted(lost, 'due time')} dropped meanwhile" * bool(lost)
            severity = "warning" if lost or waited >= LONG_WAIT_SECONDS else "info"
            yield Symptom(
                "pool_full",
                severity,
                detail,
                Period(since),
                None,
                waited,
                _described(pool),
                None,
                "pool",
                subject=name,
            )
    if dropped and not is_waiting:
        period = Period(dropped[0].actual_time, dropped[-1].close_time)
        detail = f"{counted(due_times(dropped), 'due time')} dropped during waits for a pool"
        yield Symptom("pool_full", "warning", detail, period, dropped[-1], len(dropped), cause="pool")


def _described(pool: PoolRecord) -> str:
    slots, rate = slots_of(pool), (pool.definition or {}).get("rate")
    limits = [] if slots is None else [counted(slots, "slot")]
    limits += [f"a rate of {excerpt(rate)}"] if rate else []
    holders = f" Its holders include {', '.join(each.run_id for each in pool.holders)}." * bool(pool.holders)
    use = f"{pool.in_use:,} in use, {pool.waiting:,} waiting"
    return f"The pool {excerpt(pool.pool)} has {' and '.join(limits)}: {use}.{holders}"
