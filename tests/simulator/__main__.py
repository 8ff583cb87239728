"""The command behind scripts/simulate."""

import argparse
import gc
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.simulator.simulation import Simulation

_SEEDS_A_TASK = 2


def play(seed: int, *, show_trace: bool = False) -> tuple[int, str | None, Counter[str]]:
    """The seed, what went wrong if anything did, and what it reached."""
    with tempfile.TemporaryDirectory() as folder:
        simulation, failure = Simulation(seed, Path(folder)), None
        try:
            simulation.run()
        except Exception as error:
            failure = traceback.format_exc() if show_trace else f"{type(error).__name__}: {error}"
    if show_trace:
        print("\n".join(simulation.stage.trace_lines()))
    return seed, failure, simulation.stage.reached


def _collect_rarely() -> None:
    gc.freeze()
    gc.set_threshold(50_000)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/simulate", description="Runs Dueline under seeded faults.")
    parser.add_argument("--seeds", type=int, default=200, metavar="N", help="how many seeds (200)")
    parser.add_argument("--first", type=int, default=0, metavar="K", help="the first of them (0)")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes (1)")
    parser.add_argument("--seed", type=int, metavar="S", help="replay one seed, and print its trace")
    options = parser.parse_args()
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if options.seed is not None:
        _, failure, _ = play(options.seed, show_trace=True)
        print(failure or "Every promise held.")
        return int(failure is not None)

    began, failures, times, seeds = time.monotonic(), 0, Counter(), Counter()
    with multiprocessing.Pool(options.jobs, _collect_rarely) as pool:
        all_seeds = range(options.first, options.first + options.seeds)
        for seed, failure, reached in pool.imap(play, all_seeds, _SEEDS_A_TASK):
            times.update(reached)
            seeds.update(reached.keys())
            if failure:
                failures += 1
                print(f"seed {seed}: {failure}", flush=True)
    print(f"{'Reached':52}{'times':>10}{'seeds':>8}")
    for what in sorted(times):
        print(f"{what:52}{times[what]:10}{seeds[what]:8}")
    print(f"{options.seeds} seeds from {options.first}, {failures} failed, {time.monotonic() - began:.0f} s")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
