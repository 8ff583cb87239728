"""Daily schedules that are all due at one instant."""

import math
import time
from collections.abc import Iterator

from harness.load import await_count
from suite.lab import Lab
from suite.plan import DAY_SECONDS, lateness
from suite.results import Figures
from suite.trial import sleep_until, trial
from systems.node import CLOSED


def burst(lab: Lab, system: str) -> Iterator[Figures]:
    for _ in lab.rounds():
        yield _measure(lab, system, lab.sized(10_000, 100))


def big_burst(lab: Lab, system: str) -> Iterator[Figures]:
    for _ in lab.rounds():
        yield _measure(lab, system, lab.sized(100_000, 1_000))


def _measure(lab: Lab, system: str, schedules: int) -> Figures:
    extras = {}
    with trial(lab, system, schedules, DAY_SECONDS) as (running, plan, puts_per_second):
        closed_before = running.node.scrape().total(CLOSED) if running.node else 0
        sleep_until(plan.first)
        await_count(lambda: running.receiver.progress().regular, schedules)
        if node := running.node:
            # Completions that were put off are work too.
            all_closed = await_count(lambda: node.scrape().total(CLOSED) - closed_before, schedules)
            extras["all_closed_seconds"] = time.time() - plan.first if all_closed else math.inf
            extras["peak_rss_mib"] = node.peak_rss_mebibytes()
        progress, arrivals = running.receiver.progress(), running.receiver.arrivals()
    if system != "baseline":
        extras["puts_per_second"] = puts_per_second
    seconds = lateness(plan, arrivals, range(1))
    lab.burst_rates[system] = schedules / max(extras.get("all_closed_seconds", 0), *seconds)
    lost = seconds.count(math.inf)
    return {
        "schedules": schedules,
        "seconds": max(seconds),
        "starts_per_second": schedules / max(seconds),
        "lost": lost,
        "repeats": progress.repeats + progress.regular - (schedules - lost),
        **extras,
    }
