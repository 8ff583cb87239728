"""`dueline simulate`: what a file's schedules would do, under each overlap policy."""

import time
from collections.abc import Callable
from datetime import UTC
from typing import Annotated, get_args

import typer

from ...definitions.schedule_file import load_schedule_file
from ...definitions.tables import key_label
from ...messages.definition import Definition, Overlap
from ...messages.errors import Refusal, unknown
from ...messages.instants import to_datetime
from ...messages.names import schedule_key
from ...messages.request_fields import read_overlap
from ...rules.simulation import Scenario, Spread, compare_policies
from ...rules.times import timetable
from ..failures import reported_failures
from ..options import JsonOption
from ..output import console, print_json
from ..progress import progress_bar
from .check_and_preview import FileArgument
from .side_by_side import map_in_processes
from .simulation_options import Assumptions
from .simulation_report import Comparison, print_comparison

MAX_DUE_TIMES = 500_000

# With fewer, starting processes takes longer than the work.
_DUE_TIMES_WORTH_SPREADING = 2_000


def _option(flag: str, metavar: str, help_text: str, show_default: bool | str = True) -> object:
    variable = f"DUELINE_{flag.removeprefix('--').replace('-', '_').upper()}"
    return typer.Option(flag, envvar=variable, metavar=metavar, help=help_text, show_default=show_default)


def simulate(
    file: FileArgument,
    duration: Annotated[str, _option("--duration", "RANGE", "How long a try takes: 10m, or 45m..90m.")],
    span: Annotated[str, _option("--for", "DURATION", "How much time to simulate.")] = "30d",
    start: Annotated[
        str | None, _option("--start", "TIME", "Without an offset, it is in each schedule's zone.", "now")
    ] = None,
    names: Annotated[
        list[str] | None, _option("--schedule", "NAME", "Only this one. May be repeated.")
    ] = None,
    overlaps: Annotated[
        list[str] | None, _option("--overlap", "POLICY", "A policy to compare. May be repeated.", "all six")
    ] = None,
    outages: Annotated[
        list[str] | None,
        _option(
            "--outage", "LENGTH[@WHEN]", "No node is up: 2h (halfway), 2h@3d or 2h@TIME. May be repeated."
        ),
    ] = None,
    callback_delay: Annotated[
        str, _option("--callback-delay", "RANGE", "How long a completion takes to arrive.")
    ] = "0s",
    failure_rate: Annotated[str, _option("--failure-rate", "SHARE", "Of tries that fail: 5% or 0.05.")] = "0",
    seed: Annotated[int, _option("--seed", "N", "Another seed draws other durations and failures.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Run a file's schedules on a virtual clock, and compare overlap policies."""
    assumptions = Assumptions(
        time.time() if start is None else start,
        span,
        duration,
        callback_delay,
        failure_rate,
        outages or [],
        seed,
    )
    with reported_failures():
        policies = _read_policies(overlaps)
        loaded = load_schedule_file(file)
        definitions = _chosen(loaded.definitions, names)
        if not definitions:
            assumptions.scenario_in(UTC)
            raise Refusal(f"{file}: has no schedules")
        scenarios = {name: _scenario_for(name, each, assumptions) for name, each in definitions.items()}

    comparisons: dict[str, Comparison] = {}
    with progress_bar("Simulating", 100) as show:

        def on_progress(policies_done: float) -> None:
            show(int(100 * (len(comparisons) + policies_done / len(policies)) / len(definitions)))

        for name, definition in definitions.items():
            key = schedule_key(loaded.namespace, name)
            comparisons[name] = _compare(key, definition, policies, scenarios[name], on_progress)
    if as_json:
        print_json(comparisons)
        return
    for name, comparison in comparisons.items():
        print_comparison(name, comparison)
        console().print()
    if any(each.overlap in each.policies for each in comparisons.values()):
        console().print("* the policy in the file")


def _read_policies(written: list[str] | None) -> list[Overlap]:
    if not written:
        return list(get_args(Overlap))
    try:
        return list(dict.fromkeys(read_overlap(word) for listed in written for word in listed.split(",")))
    except Refusal as refusal:
        raise Refusal(f"--{refusal}") from None


def _chosen(definitions: dict[str, Definition], names: list[str] | None) -> dict[str, Definition]:
    if missing := [name for name in names or () if name not in definitions]:
        raise Refusal(*(f"--schedule: {unknown(name, definitions)}" for name in missing))
    return {name: definitions[name] for name in names or definitions}


def _scenario_for(name: str, definition: Definition, assumptions: Assumptions) -> Scenario:
    scenario = assumptions.scenario_in(timetable(definition.times).zone)
    if (due := scenario.count_due(definition.times)) > MAX_DUE_TIMES:
        raise Refusal(
            f"--for: {key_label(name)} is due {due:,} times in that span, "
            f"over the limit of {MAX_DUE_TIMES:,}; simulate a shorter one"
        )
    return scenario


def _compare(
    key: str,
    definition: Definition,
    policies: list[Overlap],
    scenario: Scenario,
    on_progress: Callable[[float], None],
) -> Comparison:
    is_watched = not definition.capabilities.is_sent
    notes = {
        "It is not simulated: it is only watched, so Dueline starts nothing.": is_watched,
        "It is simulated as if it were not paused.": definition.paused and not is_watched,
        "The deadlines of its steps are left out.": definition.sla
        and definition.sla.steps
        and not is_watched,
    }
    spread: Spread = (
        map_in_processes if scenario.count_due(definition.times) >= _DUE_TIMES_WORTH_SPREADING else map
    )
    return Comparison(
        start=to_datetime(scenario.start),
        end=to_datetime(scenario.end),
        timezone=definition.times.timezone,
        overlap=definition.overlap,
        policies={}
        if is_watched
        else compare_policies(key, definition, policies, scenario, on_progress, spread),
        notes=[note for note, applies in notes.items() if applies],
    )
