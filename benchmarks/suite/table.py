"""The results as Markdown."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from .results import Measurement, Results
from .targets import MIN_RUNS, TARGETS, Target, judge

# These differ from one measurement to the next, and stand beside each.
_OWN_FACTS = ("commit", "time", "load average", "fsync ms", "took s", "limit s")


def number(value: float) -> str:
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "∞"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def markdown(results: Results, workloads: Mapping[str, str], systems: Mapping[str, str]) -> str:
    """The two mappings hold descriptions, in the order of the page."""
    lines = ["# Benchmarks", "", "Medians, with the range of the runs in brackets.", "", *verdicts(results)]
    for workload, description in workloads.items():
        if measured := results.workloads.get(workload):
            lines += [f"## {workload}", "", description, ""]
            lines += _figures({system: measured[system] for system in systems if system in measured})

    used = {system for measured in results.workloads.values() for system in measured}
    lines += ["## Systems", ""]
    lines += table(["System", "Set-up"], ([name, text] for name, text in systems.items() if name in used))
    return "\n".join([*lines, *machine(results)])


def verdicts(results: Results) -> list[str]:
    rows = (_row(target, results) for target in TARGETS)
    return ["## Targets", "", *table(["Target", "Level", "Bound", "Measured", "Verdict"], rows)]


def machine(results: Results) -> list[str]:
    facts: dict[str, dict[str, None]] = {}
    for measured in results.workloads.values():
        for measurement in measured.values():
            for name, value in measurement.environment.items():
                if name not in _OWN_FACTS or name == "commit":
                    facts.setdefault(name, {})[value] = None
    rows = [[name, "; ".join(values)] for name, values in facts.items()]
    environments = (each.environment for measured in results.workloads.values() for each in measured.values())
    rows.append(["fsync, ms", _spread([float(e["fsync ms"]) for e in environments if "fsync ms" in e])])
    return ["## Machine and versions", "", *table(["", "Value"], rows)]


def _row(target: Target, results: Results) -> list[str]:
    value, is_met, runs, flaw = judge(target, results)
    verdict = {None: "not measured", True: "met", False: "**not met**"}[is_met]
    if flaw:
        verdict += f" ({flaw})"
    # A search's result is one trial, with the count that failed beside it.
    elif is_met is not None and runs < MIN_RUNS and target.figure.workload != "every-second":
        verdict += f" (only {runs} of {MIN_RUNS} runs)"
    bound = f"{target.comparison} {number(target.bound)}"
    return [target.text, target.level, bound, "" if value is None else number(value), verdict]


def _figures(measured: Mapping[str, Measurement]) -> list[str]:
    names = list({name: None for m in measured.values() for run in m.runs for name in run if m.values(name)})
    rows = (
        [
            f"{system} (experiment)" if measurement.is_experiment else system,
            *(_spread(measurement.values(name)) for name in names),
            " and ".join(dict.fromkeys(str(n) for name in names if (n := len(measurement.values(name))))),
            *(measurement.environment.get(fact, "") for fact in _OWN_FACTS),
        ]
        for system, measurement in measured.items()
    )
    lines = table(["system", *(name.replace("_", " ") for name in names), "runs", *_OWN_FACTS], rows)
    for system, measurement in measured.items():
        if measurement.error:
            lines += [f"**{system} failed:** {measurement.error.splitlines()[0]}", ""]
    return lines


def _spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    low, median, high = map(number, (min(values), statistics.median(values), max(values)))
    return median if low == high else f"{median} ({low} to {high})"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [*(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)), ""]
