"""Reads `--duration` and `--failure-rate` of `simulate`, which may differ by schedule and by step."""

import math
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

import typer

from ..messages.definition import Definition
from ..messages.durations import parse_duration
from ..messages.errors import Refusal, problems_of, quoted, unknown
from ..messages.names import schedule_key
from ..messages.scalars import tidy
from ..rules.simulation import Job, Lengths

Value = TypeVar("Value")

_RATE = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?(%?)")


class JobFlags:
    """The values of both flags, by the name that they were given for. The default's name is empty."""

    def __init__(self, durations: list[str], rates: list[str], definitions: Mapping[str, Definition]) -> None:
        known = dict.fromkeys(
            label
            for name, definition in definitions.items()
            for step in definition.steps or (None,)
            for label in _labels(name, step)
            if label
        )
        with problems_of("--duration"):
            self._durations = _by_name(durations, read_lengths, known)
        with problems_of("--failure-rate"):
            self._rates = {"": 0.0} | _by_name(rates, _read_rate, known)

    def jobs(
        self, namespace: str, definitions: Mapping[str, Definition]
    ) -> dict[tuple[str, str | None], Job]:
        """Returns each job of these schedules. Raises Refusal for one that has no duration."""
        return {
            (schedule_key(namespace, name), step): self._job(_labels(name, step))
            for name, definition in definitions.items()
            for step in definition.steps or (None,)
        }

    def _job(self, labels: tuple[str, ...]) -> Job:
        duration = next((self._durations[each] for each in labels if each in self._durations), None)
        if duration is None:
            raise Refusal(
                f'--duration: {quoted(labels[0])} has none; give it one, or add a default such as "10m"'
            )
        return Job(duration, next(self._rates[each] for each in labels if each in self._rates))


def split_variable(
    ctx: typer.Context, param: typer.CallbackParam, values: list[str] | None
) -> list[str] | None:
    """Splits a variable's value at commas. Typer has split it at spaces, which a duration may hold."""
    source = ctx.get_parameter_source(param.name or "")
    is_variable = source is not None and source.name == "ENVIRONMENT"
    return " ".join(values).split(",") if values and is_variable else values


def _labels(name: str, step: str | None) -> tuple[str, ...]:
    """Returns the names that a flag may give a job, the most exact first."""
    return (name, "") if step is None else (f"{name}.{step}", step, name, "")


def _by_name(written: list[str], read: Callable[[str], Value], known: Mapping[str, None]) -> dict[str, Value]:
    values = {}
    for text in written:
        name, _, value = text.rpartition("=")
        name = name if name in known else name.strip()
        if name and name not in known:
            raise Refusal(unknown(name, known))
        values[name] = read(value)
    return values


def read_lengths(text: str) -> Lengths:
    ends = re.split(r"\.{2,3}|-| to ", tidy(text))
    if len(ends) > 2 or not all(ends):
        raise Refusal(f'expected a duration or a range such as "45m..90m", got {quoted(text)}')
    if re.fullmatch(r"[0-9. ]*[1-9][0-9. ]*", ends[0]) and re.search("[A-Za-z]", ends[-1]):
        raise Refusal(f'{quoted(text)} gives only one end a unit; write both, as in "45m..90m"')
    lengths = Lengths(parse_duration(ends[0]), parse_duration(ends[-1]))
    if lengths.shortest > lengths.longest:
        raise Refusal(f"the range {quoted(text)} runs backwards")
    return lengths


def _read_rate(text: str) -> float:
    match = _RATE.fullmatch(tidy(text))
    rate = float(match[1]) / (100 if match[2] else 1) if match else math.inf
    if rate > 1:
        raise Refusal(f'expected a share from 0 to 1, or a percentage such as "5%", got {quoted(text)}')
    return rate
