"""Kills and freezes three nodes, two workers, RabbitMQ and PostgreSQL in turn, under load.

Then it audits the ledger against what the workers really ran. Exits 1 if a promise was broken.
"""

import argparse
import pickle
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from dueline.cli.options import seconds_of
from dueline.messages.errors import Refusal
from tests.system.chaos.audit import audit
from tests.system.chaos.experiment import run_experiment
from tests.system.chaos.false_verdicts import prompt_executions
from tests.system.chaos.faults import random_faults
from tests.system.chaos.pipeline_audit import pool_occupancy

_LEASE_SECONDS = 5
_EXAMPLES = 5


def report(evidence):
    """Returns whether every promise was kept."""
    states = Counter()
    for run in evidence.runs:
        states[run.state] += run.count
    due = sum(map(len, evidence.due_times.values()))
    backfilled = sum(map(len, evidence.backfilled_times.values()))
    cut_short = sum(each.status is None for each in evidence.executions)
    retracted = sum(each.retracted_time is not None for each in evidence.violations)
    print(
        f"Due         {due:,} times of {len(evidence.definitions)} schedules, and {backfilled:,} backfilled"
    )
    print("Ledger     ", ", ".join(f"{count:,} {state}" for state, count in states.most_common()))
    print(f"Workers     {len(evidence.executions):,} tries, {cut_short:,} of them cut short by a kill")
    print(f"In time     {len(prompt_executions(evidence)):,} of them ended in time and could say so")
    occupancy = [count for _, count in pool_occupancy(evidence)]
    full = occupancy.count(evidence.pool_slots)
    print(f"Pipelines   {len(evidence.steps):,} steps")
    print(f"Pool        {len(occupancy):,} tries, {full:,} of which filled it")
    print(f"Violations  {len(evidence.violations):,}, {retracted:,} of them retracted")
    findings = audit(evidence)
    for promise, problems in findings.items():
        print(f"BROKEN      {promise}: {len(problems):,} cases" if problems else f"ok          {promise}")
        for problem in problems[:_EXAMPLES]:
            print(f"              {problem}")
    return not any(findings.values())


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--duration", default="10m", help="how long the faults go on (default: 10m)")
    parser.add_argument("--seed", type=int, help="fixes the order and the length of the faults")
    parser.add_argument("--cluster", action="store_true", help="three RabbitMQ members, lost one at a time")
    parser.add_argument("--copies", type=int, default=4, help="schedules of each of 17 kinds (default: 4)")
    options = parser.parse_args()
    try:
        duration_seconds = seconds_of(options.duration, "--duration")
    except Refusal as refusal:
        parser.error(str(refusal))
    if options.copies < 1:
        parser.error("--copies must be at least 1")
    seed = random.randrange(1_000_000) if options.seed is None else options.seed

    # As an exception, it stops every process on its way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="dueline-chaos-"))
    print(f"Seed {seed}. Logs are in {directory}, which is kept unless the run passes.", flush=True)
    evidence = run_experiment(
        directory,
        lambda victims: random_faults(victims, random.Random(seed), _LEASE_SECONDS, duration_seconds),
        lease_seconds=_LEASE_SECONDS,
        copies=options.copies,
        cluster=options.cluster,
    )
    if not report(evidence):
        (directory / "evidence.pickle").write_bytes(pickle.dumps(evidence))
        print("FAILED")
        return 1
    shutil.rmtree(directory)
    print("Passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
