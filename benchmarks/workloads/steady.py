"""Schedules that fire every second."""

import statistics
import time
from collections.abc import Iterator

from suite.lab import Lab
from suite.plan import MAX_LATENESS_SECONDS, is_hopeless, lateness
from suite.results import Figures
from suite.search import confirm, largest_passing
from suite.table import number
from suite.trial import sleep_until, summary, trial
from systems.catalogue import SYSTEMS

_SEARCH_SECONDS = 10
# A first guess at the share of its burst's rate that a system keeps up.
_SUSTAINED_SHARE = 0.75
_QUICK_COUNT = 10
# How long after the last due time a run may still arrive, and count as late rather than as lost.
_GRACE_SECONDS = 2
_SOAK_SAMPLES = 180


def every_second(lab: Lab, system: str) -> Iterator[Figures]:
    seconds = lab.lasting(10, 2, thorough=60)
    if lab.size or lab.is_quick:
        count = lab.size or _QUICK_COUNT
        yield from (_measure(lab, system, count, seconds, may_abort=False) for _ in lab.rounds())
        return
    hint = lab.hint or round(_SUSTAINED_SHARE * lab.burst_rates.get(system, 0))
    trial_seconds = min(seconds, _SEARCH_SECONDS)
    trials = {}

    def passes(count: int) -> bool:
        trials[count] = _measure(lab, system, count, trial_seconds)
        return _passes(trials[count])

    count = largest_passing(
        passes, hint or SYSTEMS[system].every_second_hint, lambda: lab.has_time_for(trial_seconds)
    )
    if lab.is_thorough:
        count, runs = confirm(lambda count: _measure(lab, system, count, seconds), _passes, count, lab.runs)
    elif count:
        runs = [{**trials[count], "failed_at": min(n for n in trials if n > count), "trials": len(trials)}]
    if not count:
        raise RuntimeError("not even one schedule was on time")
    yield from runs


def idle(lab: Lab, system: str) -> Iterator[Figures]:
    """The runs follow one another in one process, after a due time that opens its connections."""
    seconds, schedules = lab.lasting(4, 2, thorough=15), lab.sized(10, 10)
    with trial(lab, system, schedules, 1) as (running, plan, _):
        sleep_until(plan.first + lab.runs * seconds + _GRACE_SECONDS)
        arrivals = running.receiver.arrivals()
    for first in range(1, lab.runs * seconds + 1, seconds):
        yield {"schedules": schedules, **summary(lateness(plan, arrivals, range(first, first + seconds)))}


def soak(lab: Lab, system: str) -> Iterator[Figures]:
    seconds, schedules = lab.lasting(900, 4), lab.sized(1_000, _QUICK_COUNT)
    samples = max(4, min(seconds, _SOAK_SAMPLES))
    with trial(lab, system, schedules, 1) as (running, plan, _):
        assert running.node
        scrapes = []
        for sample in range(samples + 1):
            sleep_until(plan.first + seconds * sample / samples)
            scrapes.append(running.node.scrape())
        sleep_until(plan.first + seconds + _GRACE_SECONDS)
        arrivals = running.receiver.arrivals()
    rss, quarter = [scrape.rss_mebibytes for scrape in scrapes], len(scrapes) // 4
    # Caches fill during the first quarter.
    early, late = statistics.median(rss[quarter : 2 * quarter]), statistics.median(rss[-quarter:])
    yield {
        "schedules": schedules,
        "seconds": seconds,
        **summary(lateness(plan, arrivals, range(seconds))),
        "core_percent": 100 * scrapes[-1].cores_since(scrapes[0]),
        "second_quarter_rss_mib": early,
        "last_quarter_rss_mib": late,
        "sample_minutes": [(scrape.time - plan.first) / 60 for scrape in scrapes],
        "sample_rss_mib": rss,
    }


def _measure(lab: Lab, system: str, schedules: int, seconds: int, may_abort: bool = True) -> dict[str, float]:
    with trial(lab, system, schedules, 1) as (running, plan, _):
        for times in range(1, seconds + 1):
            sleep_until(plan.first + times - 1 + MAX_LATENESS_SECONDS)
            now = time.time()
            if may_abort and is_hopeless(plan, seconds, running.receiver.progress().regular, now):
                break
        else:
            sleep_until(plan.first + seconds - 1 + _GRACE_SECONDS)
        arrivals = running.receiver.arrivals()
    # What an aborted run never reached counts as lost.
    figures = {"schedules": schedules, "seconds": times, **summary(lateness(plan, arrivals, range(seconds)))}
    outcome = "passes" if _passes(figures) else "fails"
    print(f"  {system}: {schedules:,} {outcome} in {times} s, p99 {number(figures['p99_ms'])} ms", flush=True)
    return figures


def _passes(figures: dict[str, float]) -> bool:
    return figures["p99_ms"] < MAX_LATENESS_SECONDS * 1_000
