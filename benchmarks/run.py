"""Runs Dueline and its peers in turn on the same work. It needs Linux, and a machine with nothing else to do.

Each run is saved as it ends, in place of the last measurement of that workload on that system, and the table
and the plot are made from all that is saved. So systems can be measured at different times.
Temporal takes part if `temporal` is on the PATH or in build/temporal/bin.
Exits 1 if a measurement failed. A target that is not met shows in the table only.
"""

import argparse
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

from suite import results
from suite.environment import ROOT, describe_environment
from suite.lab import Lab
from suite.table import markdown, number
from systems.catalogue import SYSTEMS
from workloads.catalogue import WORKLOADS

_RAW = "results.json"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    estimates = ["workloads, with rough minutes for each system; those in brackets run only when named:"]
    for name, workload in WORKLOADS.items():
        each = (f"[{s} {m}]" if s in workload.on_request else f"{s} {m}" for s, m in workload.minutes.items())
        estimates.append(f"  {name:<13} {', '.join(each)}")
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog="\n".join(estimates),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    add("--systems", nargs="+", choices=SYSTEMS, metavar="SYSTEM", help=", ".join(SYSTEMS))
    add("--runs", type=positive, metavar="N", help="default: 3")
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
    return parser


def choose(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[tuple[str, str]]:
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]!r}; choose from {', '.join(WORKLOADS)}")
    has_temporal = shutil.which("temporal") is not None
    if not has_temporal and "temporal" in (options.systems or ()):
        parser.error(
            "temporal is not installed: micromamba create -p build/temporal -c conda-forge temporalio-cli"
        )
    pairs = [
        (name, system)
        for name in options.workloads or WORKLOADS
        for system in WORKLOADS[name].minutes
        if (system in options.systems if options.systems else system not in WORKLOADS[name].on_request)
        and (has_temporal or system != "temporal")
    ]
    if not pairs:
        parser.error("none of those systems runs those workloads; --help lists which do")
    return pairs


def measure(lab: Lab, workload: str, system: str, path: Path) -> bool:
    """A failure before the first run leaves the last measurement in place."""
    print(f"{workload}: {system}", flush=True)
    measurement = results.Measurement(describe_environment(), is_experiment=lab.is_experiment)
    began = time.monotonic()
    lab.versions.clear()
    try:
        for figures in WORKLOADS[workload].measure(lab, system):
            measurement.runs.append(dict(figures))
            measurement.environment |= lab.versions
            results.save(path, workload, system, measurement)
            shown = (f"{name} {number(v)}" for name, v in figures.items() if not isinstance(v, list))
            print(f"  {', '.join(shown)}", flush=True)
    except Exception as error:
        traceback.print_exc()
        measurement.error = f"{type(error).__name__}: {error}"
        if measurement.runs or system not in results.load(path).workloads.get(workload, {}):
            results.save(path, workload, system, measurement)
    print(f"  {'FAILED after' if measurement.error else 'took'} {time.monotonic() - began:.0f} s", flush=True)
    return measurement.error is None


def report(folder: Path) -> None:
    from suite.plot import draw  # slow to import, and every child process imports this file

    saved = results.load(folder / _RAW)
    descriptions = {name: workload.description for name, workload in WORKLOADS.items()}
    set_ups = {name: system.set_up for name, system in SYSTEMS.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(markdown(saved, descriptions, set_ups), encoding="utf-8")
    draw(saved, folder / "results.png")
    print(f"results.md, results.png and {_RAW} are in {folder}")


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    pairs = [] if options.report else choose(parser, options)
    lab = Lab(
        runs=options.runs or (1 if options.quick else 3),
        is_quick=options.quick,
        size=options.size,
        seconds=options.seconds,
        hint=options.hint,
        lead_seconds=options.lead,
        py_spy=options.py_spy,
        broker_urls=options.broker,
    )
    folder = options.output or ROOT / "build" / "benchmarks" / ("scratch" if lab.is_experiment else "")
    if pairs and not lab.is_experiment:
        minutes = sum(WORKLOADS[workload].minutes[system] for workload, system in pairs)
        print(f"With three runs of each, this takes about {number(minutes)} minutes.", flush=True)

    saved = results.load(folder / _RAW)
    lab.put_rates = {s: rate for s in SYSTEMS if (rate := saved.median("burst", s, "puts_per_second"))}
    # The servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with lab:
            succeeded = [measure(lab, workload, system, folder / _RAW) for workload, system in pairs]
    except KeyboardInterrupt:
        return 130
    finally:
        report(folder)
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
