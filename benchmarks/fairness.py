"""Heavy loads, each on a new node, while other users of that node measure how much it disturbs them.

Exits 1 if a schedule that fires every second is silent for 4 s, a command waits 3 s, the node passes 400 MiB,
a job that sends heartbeats is lost, or a load's own work is not done. A node that passes 3 GiB is killed.
"""

import argparse
import contextlib
import functools
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from harness.bystanders import bystanders
from harness.consumer import Consumer
from harness.memory_guard import MemoryGuard
from harness.node_process import NodeProcess
from harness.private_broker import private_broker
from harness.private_postgres import private_postgres
from workloads import heavy_loads
from workloads.heavy_loads import MAX_SILENCE_SECONDS, Outcome, Setting
from workloads.log_flood import log_flood

from dueline.sdk import Client

_MAX_ANSWER_SECONDS = 3
_MAX_MEBIBYTES = 400
_KILL_MEBIBYTES = 3 * 1024
# What a load leaves behind can disturb too. This is long enough for a silence that begins at its end.
_AFTERMATH_SECONDS = MAX_SILENCE_SECONDS + 1


class Scenario(NamedTuple):
    load: Callable[[Setting, int], Outcome]
    size: int
    unit: str


SCENARIOS = {
    "outage-skip": Scenario(functools.partial(heavy_loads.outage, overlap="skip"), 3_000, "schedules"),
    "outage-buffer-all": Scenario(
        functools.partial(heavy_loads.outage, overlap="buffer_all"), 3_000, "schedules"
    ),
    "backfills": Scenario(heavy_loads.backfills, 500, "runs in each of eight"),
    "list-runs": Scenario(heavy_loads.list_runs, 1_000, "queries"),
    "describes": Scenario(heavy_loads.describes, 2_000, "queries"),
    "new-queues": Scenario(heavy_loads.new_queues, 1_000, "puts"),
    "log-flood": Scenario(log_flood, 8, "jobs"),
    "day-kinds": Scenario(heavy_loads.day_kinds, 50, "schedules"),
}


def measure(name: str, size: int, on_postgres: bool, patience_seconds: float) -> bool:
    """Runs one scenario on servers of its own, prints its row, and returns whether it passed."""
    with contextlib.ExitStack() as stack:
        url, directory = stack.enter_context(private_broker())
        store_url = stack.enter_context(private_postgres()) if on_postgres else f"sqlite:///{directory}/db"
        node = stack.enter_context(NodeProcess(url, directory, "--store", store_url))
        stack.callback(node.kill)  # an overloaded node would take long to drain
        guard = stack.enter_context(MemoryGuard(node, _KILL_MEBIBYTES))
        client = stack.enter_context(Client(url, timeout_seconds=patience_seconds))
        client.put_schedule("declares-the-queue", {})
        consumer = stack.enter_context(Consumer(url))
        others = stack.enter_context(bystanders(url))
        setting = Setting(node, store_url, client, consumer, patience_seconds, others.begin)
        try:
            outcome = SCENARIOS[name].load(setting, size)
            seconds = time.time() - others.began
            time.sleep(_AFTERMATH_SECONDS)
            silence_seconds, answer_seconds, lost_jobs = others.disturbance()
        except Exception as error:
            cause = f"killed at {guard.peak_mebibytes:,.0f} MiB" if guard.has_killed else repr(error)
            print(f"{name:18} {size:6,}  FAILED: {cause}", flush=True)
            return False
        checks = {
            "silence": silence_seconds < MAX_SILENCE_SECONDS,
            "answer": answer_seconds < _MAX_ANSWER_SECONDS,
            "memory": guard.peak_mebibytes < _MAX_MEBIBYTES,
            "lost jobs": not lost_jobs,
            "its own work": outcome.is_done,
        }
        misses = [check for check, holds in checks.items() if not holds]
        print(
            f"{name:18} {size:6,} {seconds:8.1f} {silence_seconds:10.1f} {answer_seconds:9.2f} "
            f"{guard.peak_mebibytes:9,.0f} {lost_jobs:10}  "
            f"{'FAILED: ' + ', '.join(misses) if misses else 'Passed'}\n    {outcome.details}",
            flush=True,
        )
        return not misses


def main() -> int:
    sizes = "; ".join(f"{name}: {scenario.size:,} {scenario.unit}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The scenarios and their sizes: {sizes}.")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="which to run; the default is all")
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--size", type=int, help="in place of each scenario's own")
    parser.add_argument("--seconds", type=float, default=120, help="the longest that a load is followed")
    options = parser.parse_args()
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]}; choose from {', '.join(SCENARIOS)}")
    if (options.size is not None and options.size < 1) or options.seconds <= 0:
        parser.error("--size and --seconds must be positive")
    print("scenario             size  seconds  silence s  answer s  peak MiB  lost jobs", flush=True)
    passed = [
        measure(name, options.size or SCENARIOS[name].size, options.store == "postgres", options.seconds)
        for name in options.scenarios or SCENARIOS
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
