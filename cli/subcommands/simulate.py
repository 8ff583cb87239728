"""`dueline simulate`: shows what a file's schedules would do under each overlap policy."""

import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, tzinfo
from typing import Annotated, NamedTuple, get_args

from ...definitions.schedule_file import ScheduleFile, load_schedule_file
from ...definitions.tables import key_label
from ...definitions.written_times import parse_written_time
from ...messages.amounts import counted, format_duration
from ...messages.definition import Definition, Overlap
from ...messages.durations import parse_duration, parse_period
from ...messages.errors import Refusal, problems_of, quoted, unknown
from ...messages.names import schedule_key
from ...messages.plain_words import cause_words, state_words, words
from ...messages.requests import read_policy
from ...messages.states import STATES
from ...messages.zones import load_zone
from ...rules.pools.model import pool_key
from ...rules.simulation import DeadlineCounts, Lengths, Outage, Outcomes, Scenario
from ...rules.simulation.pools import sharing_pools
from ...rules.times import timetable
from ...rules.upstreams.graph import upstream_keys
from ...runners.simulation import Comparison, SharedRuns, compare, count_starts
from ..failures import reported_failures
from ..options import FileArgument, JsonOption, option
from ..output import console, print_json, print_table, text
from ..progress import progress_bar
from ..simulated_jobs import JobFlags, read_lengths, split_variable

MAX_DUE_TIMES = 500_000

_BY_NAME = "May be repeated, with the name of a schedule or a step."
_DEADLINES = {"START_TIME_BREACH": "start", "END_TIME_BREACH": "end"}
_SECTIONS = ("ran", "skipped", "missed", "rest", "steps", "load", "start", "end")

# Rows sort by section, and within one by a rank and then by their label.
_Row = tuple[str, int | tuple[str, int], str]


class _ScenarioFlags(NamedTuple):
    """The flags as typed. They are read for each schedule, since a time may be in its zone."""

    start: str | float
    span: str
    callback_delay: str
    outages: list[str]
    seed: int

    def scenario_in(self, zone: tzinfo) -> Scenario:
        with problems_of("--start"):
            start = math.ceil(parse_written_time(self.start, zone))
        with problems_of("--for"):
            end = start + parse_period(self.span)
        with problems_of("--callback-delay"):
            delay = read_lengths(self.callback_delay)
        with problems_of("--outage"):
            outages = tuple(_read_outage(text, start, end, zone) for text in self.outages)
        return Scenario(start, end, Lengths(), delay, outages=outages, seed=self.seed)


def simulate(
    file: FileArgument,
    durations: Annotated[
        list[str],
        option(
            "--duration",
            "[NAME=]RANGE",
            f"How long a try takes: 10m, or 45m..90m. {_BY_NAME}",
            callback=split_variable,
        ),
    ],
    span: Annotated[str, option("--for", "DURATION", "How much time to simulate.")] = "30d",
    start: Annotated[
        str | None,
        option("--start", "TIME", "Without an offset, it is in each schedule's zone.", show_default="now"),
    ] = None,
    names: Annotated[
        list[str] | None, option("--schedule", "NAME", "Only this one. May be repeated.")
    ] = None,
    overlaps: Annotated[
        list[str] | None,
        option("--overlap", "POLICY", "A policy to compare. May be repeated.", show_default="all six"),
    ] = None,
    outages: Annotated[
        list[str] | None,
        option(
            "--outage", "LENGTH[@WHEN]", "No node is up: 2h (halfway), 2h@3d or 2h@TIME. May be repeated."
        ),
    ] = None,
    callback_delay: Annotated[
        str, option("--callback-delay", "RANGE", "How long a completion takes to arrive.")
    ] = "0s",
    failure_rates: Annotated[
        list[str] | None,
        option(
            "--failure-rate",
            "[NAME=]SHARE",
            f"Of tries that fail: 5% or 0.05. {_BY_NAME}",
            show_default="0",
            callback=split_variable,
        ),
    ] = None,
    seed: Annotated[int, option("--seed", "N", "Another seed draws other durations and failures.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Run a file's schedules on a virtual clock, and compare overlap policies."""
    began = time.time() if start is None else start
    flags = _ScenarioFlags(began, span, callback_delay, outages or [], seed)
    with reported_failures():
        policies = _read_policies(overlaps)
        loaded = load_schedule_file(file)
        definitions = _chosen(loaded.definitions, names)
        job_flags = JobFlags(durations, failure_rates or [], loaded.definitions)
        if not definitions:
            flags.scenario_in(UTC)
            raise Refusal(f"{file}: has no schedules")
        scenarios = {name: _scenario_for(name, loaded, flags, job_flags) for name in definitions}

    comparisons: dict[str, Comparison] = {}
    shared = SharedRuns()
    with progress_bar("Simulating", 100) as show:

        def on_progress(policies_done: float) -> None:
            show(int(100 * (len(comparisons) + policies_done / len(policies)) / len(definitions)))

        for name, definition in definitions.items():
            key = schedule_key(loaded.namespace, name)
            # Six policies for each of a pool's schedules would cost the square of their number.
            is_shared = not (names or overlaps) and len(_sharing(loaded, [name])) > 1
            comparisons[name] = compare(
                key, definition, policies, scenarios[name], on_progress, shared if is_shared else None
            )
    if as_json:
        print_json(comparisons)
        return
    for name, comparison in comparisons.items():
        _print_comparison(name, comparison)
        console().print()
    if any(each.overlap in each.policies for each in comparisons.values()):
        console().print("* the policy in the file")


def _read_policies(written: list[str] | None) -> list[Overlap]:
    if not written:
        return list(get_args(Overlap))
    with problems_of("--overlap"):
        return list(dict.fromkeys(read_policy(word) for listed in written for word in listed.split(",")))


def _chosen(definitions: dict[str, Definition], names: list[str] | None) -> dict[str, Definition]:
    if missing := [name for name in names or () if name not in definitions]:
        raise Refusal(*(f"--schedule: {unknown(name, definitions)}" for name in missing))
    return {name: definitions[name] for name in names or definitions}


def _scenario_for(name: str, file: ScheduleFile, flags: _ScenarioFlags, job_flags: JobFlags) -> Scenario:
    definition = file.definitions[name]
    scenario = flags.scenario_in(timetable(definition.times).zone)
    if (due := scenario.count_due(definition.times)) > MAX_DUE_TIMES:
        raise Refusal(
            f"--for: {key_label(name)} is due {due:,} times in that span, "
            f"over the limit of {MAX_DUE_TIMES:,}; simulate a shorter one"
        )
    if definition.capabilities.is_sent:
        together = _sharing(file, [name])
        scenario = scenario._replace(
            jobs=job_flags.jobs(file.namespace, together),
            related={schedule_key(file.namespace, n): each for n, each in together.items() if n != name},
            windows=file.all_windows,
            pools={pool_key(file.namespace, pool): each for pool, each in (file.pools or {}).items()},
        )
    if (starts := count_starts(definition, scenario)) > MAX_DUE_TIMES:
        raise Refusal(
            f"--for: with its steps and the schedules that it depends on, {key_label(name)} makes "
            f"{starts:,} starts in that span, over the limit of {MAX_DUE_TIMES:,}; simulate a shorter one"
        )
    return scenario


def _sharing(file: ScheduleFile, names: list[str]) -> dict[str, Definition]:
    """Returns these schedules, their upstreams in the file, and those that compete with any for its pools."""
    sent = {
        schedule_key(file.namespace, n): n
        for n, each in file.definitions.items()
        if each.capabilities.is_sent
    }
    found, new = set[str](), set(names)
    while new:
        new = sharing_pools(new, file.definitions, file.pools or ()) - found
        found |= new
        keys = (
            key for n in new for key in upstream_keys(schedule_key(file.namespace, n), file.definitions[n])
        )
        new = {sent[key] for key in keys if key in sent} - found
    return {name: file.definitions[name] for name in sorted(found)}


def _read_outage(text: str, start: int, end: int, zone: tzinfo) -> Outage:
    length, at, when = text.partition("@")
    seconds = parse_duration(length)
    if not at:
        began = (start + end) / 2
    elif re.search(r"[0-9]{4}", when) and not when.strip().startswith("+"):
        began = parse_written_time(when, zone)
    else:
        began = start + parse_duration(when.strip().removeprefix("+"))
    if began >= end or began + seconds < start:
        raise Refusal(f"{quoted(text)} lies outside the span that --start and --for give")
    return Outage(began, began + seconds)


def _print_comparison(name: str, comparison: Comparison) -> None:
    zone = load_zone(comparison.timezone)
    start, end = (f"{time.astimezone(zone):%Y-%m-%d %H:%M %Z}" for time in (comparison.start, comparison.end))
    due = max((outcomes.due for outcomes in comparison.policies.values()), default=None)
    summary = "" if due is None else f": {counted(due, 'due time')} from {start} to {end}"
    console().print(text(name, "bold") + text(summary))
    if due:
        _print_columns(comparison)
    for note in comparison.notes:
        console().print(text(note))


def _print_columns(comparison: Comparison) -> None:
    columns = [dict(_cells(outcomes)) for outcomes in comparison.policies.values()]
    rows = sorted({row for cells in columns for row in cells}, key=lambda r: (_SECTIONS.index(r[0]), r[1:]))
    headings = [policy + "*" * (policy == comparison.overlap) for policy in comparison.policies]
    if console().width < 100:
        # "_other" is the least telling part, and the six would not fit a narrow terminal with it.
        headings = [heading.replace("_other", "") for heading in headings]
    print_table(
        ["", *headings],
        ([row[2], *(cells.get(row, "-") for cells in columns)] for row in rows),
        right=headings,
    )


def _cells(outcomes: Outcomes) -> Iterator[tuple[_Row, object]]:
    """Yields the rows of one policy's column, each with its value."""
    for state, count in outcomes.ran.items():
        yield ("ran", STATES.index(state), words(state)), count
    for state, reasons in (("skipped", outcomes.skipped), ("missed", outcomes.missed)):
        for reason, count in reasons.items():
            yield (state, 0, state_words(state, reason)), count
    rare = {
        ("rest", 0, "  by late callback"): outcomes.dropped_by_late_callback,
        ("rest", 1, "paused or exhausted"): outcomes.inactive,
        ("rest", 2, "unfinished"): outcomes.unfinished,
        ("load", 0, "retries"): outcomes.retries,
        ("load", 1, "most at once"): outcomes.most_at_once,
    }
    yield from ((row, count) for row, count in rare.items() if count)
    if outcomes.median_wait_seconds is not None and outcomes.longest_wait_seconds is not None:
        yield ("load", 2, "median wait"), format_duration(outcomes.median_wait_seconds)
        yield ("load", 3, "longest wait"), format_duration(outcomes.longest_wait_seconds)
    if outcomes.median_end_seconds is not None and outcomes.longest_end_seconds is not None:
        yield ("load", 4, "median time to end"), format_duration(outcomes.median_end_seconds)
        yield ("load", 5, "longest time to end"), format_duration(outcomes.longest_end_seconds)
    for position, (step, endings) in enumerate(outcomes.steps.items()):
        for ending, count in endings.items():
            if ending != "succeeded":
                yield ("steps", position, f"{step}: {words(ending)}"), count
    for step, deadlines in {"": outcomes.deadlines, **outcomes.step_deadlines}.items():
        for kind, counts in deadlines.items():
            yield from _deadline_cells(_DEADLINES[kind], step, counts)


def _deadline_cells(section: str, step: str, counts: DeadlineCounts) -> Iterator[tuple[_Row, object]]:
    # Rounded down, so that 100% means all.
    per_mille = math.floor(1000 * counts.met / (counts.met + sum(counts.breached.values())))
    title = f"{step}: {section} deadlines met" if step else f"{section} deadlines met"
    yield (section, (step, 0), title), f"{per_mille / 10:.1f}%"
    for cause, count in counts.breached.items():
        yield (section, (step, 1), f"  {cause_words(cause)}"), count
    if counts.retracted:
        yield (section, (step, 2), "  alarms retracted"), counts.retracted
