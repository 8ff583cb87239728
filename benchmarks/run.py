"""Runs Dueline and its peers in turn on the same work. It needs Linux, and a machine with nothing else to do.

Each run is saved as it ends, in place of the last measurement of that workload on that system, and the tables
and the plot are made from all that is saved. So a single measurement can be made again.

A measurement gets three runs, or fewer if they do not fit in its planned time. Systems that are closely
compared take turns, and get five. One that fails or passes its time limit is recorded as such, and the rest
go on. The exit status is then 1. A missed target shows only in the verdicts.
"""

import argparse
import contextlib
import math
import signal
import sys
import time
import traceback
from pathlib import Path

from suite import results
from suite.budget import Allowance, OutOfTime, allowance, time_limit
from suite.environment import ROOT, describe_environment
from suite.lab import Lab
from suite.order import ROUNDS, in_order
from suite.page import page
from suite.table import markdown, number
from systems.catalogue import SET_UPS, SYSTEMS
from workloads.catalogue import WORKLOADS

_RAW = "results.json"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    estimates = ["workloads, with each system's planned seconds; those in brackets run only when named:"]
    for name, workload in WORKLOADS.items():
        each = (f"[{s} {n}]" if s in workload.on_request else f"{s} {n}" for s, n in workload.seconds.items())
        estimates.append(f"  {name if workload.is_default else f'[{name}]':<13} {', '.join(each)}")
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog="\n".join(estimates),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: those that are not in brackets below")
    add("--systems", nargs="+", choices=SET_UPS, metavar="SYSTEM", help=", ".join(SET_UPS))
    add("--runs", type=positive, metavar="N", help="so many runs of each, however long they take")
    add("--thorough", action="store_true", help="three runs of each, longer ones, and no time limits")
    add("--from", dest="hint", type=positive, metavar="N", help="where the search of every-second begins")
    add(
        "--lead",
        type=positive,
        default=3.0,
        metavar="S",
        help="seconds between the puts and the first due time",
    )
    add(
        "--broker",
        nargs=2,
        metavar=("URL", "MANAGEMENT_URL"),
        help="make virtual hosts on a running RabbitMQ",
    )
    add("--output", type=Path, metavar="FOLDER", help="default: build/benchmarks")
    add("--report", action="store_true", help="measure nothing: only make the table and the plot again")
    add = parser.add_argument_group("experiments, whose results go to build/benchmarks/scratch").add_argument
    add("--quick", action="store_true", help="one tiny run of each, to see that it works")
    add("--size", type=positive, metavar="N", help="so many schedules or rows, and no search")
    add("--seconds", type=positive, metavar="S", help="the length of a run")
    add("--py-spy", metavar="OPTIONS", help="profile the scheduler, as in --py-spy='--output profile.svg'")
    add("--of-worker", action="store_true", help="with --py-spy, profile Dueline's worker instead")
    return parser


def choose(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[tuple[str, str]]:
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]!r}; choose from {', '.join(WORKLOADS)}")
    pairs = [
        (name, system)
        for name in options.workloads or [name for name, each in WORKLOADS.items() if each.is_default]
        for system in WORKLOADS[name].seconds
        if (system in options.systems if options.systems else system not in WORKLOADS[name].on_request)
    ]
    if not pairs:
        parser.error("none of those systems runs those workloads; --help lists which do")
    return pairs


def measure(
    lab: Lab, workload: str, system: str, path: Path, allowed: Allowance | None, *, adds: bool = False
) -> bool:
    """Makes and saves a measurement. With `adds`, its runs join those that are saved."""
    print(f"{workload}: {system}", flush=True)
    if adds:
        measurement = results.load(path).workloads[workload][system]
    else:
        measurement = results.Measurement(describe_environment(), is_experiment=lab.is_experiment)
    lab.began, lab.allowed_seconds = time.monotonic(), allowed.seconds if allowed else math.inf
    lab.versions.clear()
    try:
        with time_limit(allowed.limit_seconds) if allowed else contextlib.nullcontext():
            for figures in WORKLOADS[workload].measure(lab, system):
                measurement.runs.append(dict(figures))
                measurement.environment |= lab.versions
                results.save(path, workload, system, measurement)
                shown = (f"{name} {number(v)}" for name, v in figures.items() if not isinstance(v, list))
                print(f"  {', '.join(shown)}", flush=True)
    except (Exception, OutOfTime) as error:
        traceback.print_exc()
        measurement.error = f"{type(error).__name__}: {error}"
    took = f"{time.monotonic() - lab.began + int(measurement.environment.get('took s', 0)):.0f}"
    measurement.environment |= {"took s": took, "limit s": f"{allowed.limit_seconds:.0f}" if allowed else ""}
    results.save(path, workload, system, measurement)
    print(f"  {'FAILED after' if measurement.error else 'took'} {took} s", flush=True)
    return measurement.error is None


def measure_all(lab: Lab, pairs: list[tuple[str, str]], path: Path, is_timed: bool) -> bool:
    runs = lab.runs
    parts = in_order(pairs, 1 if lab.is_experiment else ROUNDS if is_timed else runs)
    planned = [each.planned_seconds for each in parts]
    if is_timed:
        print(f"This takes about {math.ceil(sum(planned) / 60)} min.", flush=True)
    lab.rabbitmq.api("GET", "overview")  # starts it, in nobody's time
    began, succeeded = time.monotonic(), {}
    for index, (workload, system, _, round_number) in enumerate(parts):
        allowed = allowance(planned, index, time.monotonic() - began) if is_timed else None
        lab.runs = runs if round_number is None else 1
        succeeded[workload, system] = measure(lab, workload, system, path, allowed, adds=bool(round_number))
    minutes = (time.monotonic() - began) / 60
    print(f"{sum(succeeded.values())} of {len(pairs)} succeeded, in {minutes:.1f} min.")
    return all(succeeded.values())


def report(folder: Path) -> None:
    from suite.plot import draw  # slow to import, and every child process imports this file

    saved = results.load(folder / _RAW)
    descriptions = {name: workload.description for name, workload in WORKLOADS.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(markdown(saved, descriptions, SET_UPS), encoding="utf-8")
    (folder / "page.md").write_text(page(saved), encoding="utf-8")
    draw(saved, folder / "results.png")
    print(f"results.md, page.md, results.png and {_RAW} are in {folder}")


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    pairs = [] if options.report else choose(parser, options)
    lab = Lab(
        runs=options.runs or (1 if options.quick else 3),
        is_quick=options.quick,
        is_thorough=options.thorough,
        size=options.size,
        seconds=options.seconds,
        hint=options.hint,
        lead_seconds=options.lead,
        py_spy=options.py_spy,
        profiles_worker=options.of_worker,
        broker_urls=options.broker,
    )
    folder = options.output or ROOT / "build" / "benchmarks" / ("scratch" if lab.is_experiment else "")
    is_timed = not (lab.is_experiment or options.thorough or options.runs)
    saved = results.load(folder / _RAW)
    if not lab.is_experiment:
        lab.put_rates = {s: rate for s in SYSTEMS if (rate := saved.median("burst", s, "puts_per_second"))}
        lab.burst_rates = {
            s: rate for s in SYSTEMS if (rate := saved.median("burst", s, "starts_per_second"))
        }
    # The servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with lab:
            succeeded = not pairs or measure_all(lab, pairs, folder / _RAW, is_timed)
    except KeyboardInterrupt:
        return 130
    finally:
        if not (options.size or options.py_spy):
            report(folder)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
