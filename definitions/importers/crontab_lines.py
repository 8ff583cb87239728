"""Splits a crontab into its jobs, each with its variables and the comment above it."""

import re
from itertools import islice
from typing import NamedTuple

from ...messages.errors import Refusal, collecting, quoted
from ...rules.times.foreign_expressions import JENKINS_ADVICE, zone_named
from ..file_limits import check_line_lengths

MAX_LINE_CHARACTERS = 128 * 1024
MAX_LINES = 1_000_000
MAX_JOBS = 200_000
MAX_VARIABLES = 1_000
MAX_PROBLEMS = 100

_VARIABLE = re.compile(r"""(?:"([^"=]+)"|'([^'=]+)'|([^\s=#*@"']+))\s*=\s*(.*)""")
# cronie keeps a job that begins with a hyphen out of its log.
_JOB = re.compile(r"-?(@every\s+\S+|@\S+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_JOB_START = re.compile(r"\n[ \t]*+[-\d*~@]")
_JENKINS_JOB = re.compile(r"(?:[\d*,/-]+\s+){0,4}H(?:[/(,]\S*)?\s")
_DAY_NAME = r"(?i:(?:sun|mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?)(?:day)?)"
# One day's name in lower case may be a user or a program.
_ONE_MORE_FIELD = re.compile(
    rf"(?:[\d*?][\d*,/-]*|(?![a-z]+\b(?![,-])){_DAY_NAME}(?:[,-]{_DAY_NAME})*+)(?:\s|$)"
)
# What supercronic takes after five fields: a year, or a weekday and a year.
_WEEKDAY = rf"(?:[\d*?,/#L-]|{_DAY_NAME})++"
_LATER_FIELDS = re.compile(rf"((?:{_WEEKDAY}\s+)?(?:\*(?:/\d+)?|\d{{4}}(?:[,/-]\d+)*+))\s+(\S.*)")
_ZONE_BEFORE_JOB = re.compile(r"((?:CRON_)?TZ=\S+)\s+[\d*@]\S*\s")
_MANAGED_NAME = re.compile(r"(?:Puppet Name|Chef Name|Ansible): *(.+)")
_LEGEND = re.compile(r"\bm(in|inute)?\s+h(our)?\s+(dom|day|mday)\b|\* +\* +\*|[|│]\s+[|│]", re.IGNORECASE)
_MAX_DESCRIPTION_LINES = 3


class Job(NamedTuple):
    line: int
    times: str
    rest: str  # the command, after the user if there is one
    variables: dict[str, str]
    comment: str | None
    name: str | None  # what Puppet, Ansible or Chef calls it

    @property
    def field_count(self) -> int:
        return self.times.count(" ") + 1


class Crontab(NamedTuple):
    jobs: list[Job]
    variables: dict[str, str]  # as they are at the end of the file


def read_crontab(text: str, problems: list[str]) -> Crontab:
    """Adds to `problems` each line that no cron could use."""
    _check_limits(text)
    jobs: list[Job] = []
    variables: dict[str, str] = {}
    comments: list[str] = []
    name = None
    for number, written in enumerate(text.split("\n"), start=1):
        line = written.strip().lstrip("\ufeff\u200b")
        if line.startswith("#"):
            comment = line.lstrip("#").strip()
            if managed := _MANAGED_NAME.fullmatch(comment):
                name, comments = None if managed[1] == "None" else managed[1], []
            else:
                name = None if _JOB.fullmatch(comment) else name  # its job is turned off
                comments.append(comment)
            continue
        if len(problems) >= MAX_PROBLEMS:
            problems.append(f"the lines from {number} on were not read")
            break
        with collecting(problems, f"line {number}"):
            if "\0" in line:
                raise Refusal("holds a NUL character, so this is not a text file")
            if zone := _ZONE_BEFORE_JOB.match(line):
                raise Refusal(f"cron would read the job as part of {quoted(zone[1])}; give each its own line")
            # Puppet and Chef write a job's variables between its name and its line.
            if variable := _VARIABLE.fullmatch(line):
                if jobs and jobs[-1].variables is variables:
                    variables = dict(variables)
                variables[variable[1] or variable[2] or variable[3]] = _unquoted(variable[4])
            elif line:
                jobs.append(Job(number, *_split_job(line), variables, _description(comments), name))
                name = None
        if len(variables) > MAX_VARIABLES:
            raise Refusal(f"line {number}: is over the limit of {MAX_VARIABLES:,} variables")
        comments = []
    return Crontab(jobs, variables)


def _check_limits(text: str) -> None:
    check_line_lengths(text, MAX_LINE_CHARACTERS)
    if text.count("\n") > MAX_LINES:
        raise Refusal(f"is over the limit of {MAX_LINES:,} lines", code="too_large")
    if next(islice(_JOB_START.finditer("\n" + text), MAX_JOBS, None), None):
        raise Refusal(f"is over the limit of {MAX_JOBS:,} jobs", code="too_large")


def _split_job(line: str) -> tuple[str, str]:
    if _JENKINS_JOB.match(line + " "):
        raise Refusal(JENKINS_ADVICE)
    job = _JOB.fullmatch(line)
    if job is None:
        raise Refusal(f"expected NAME=VALUE, or five time fields and a command, got {quoted(line)}")
    times, rest = job[1], job[2]
    if not times.startswith("@") and (later := _LATER_FIELDS.fullmatch(rest)):
        times, rest = f"{times} {later[1]}", later[2]
    if _ONE_MORE_FIELD.match(rest):
        raise Refusal(
            f"has more than five time fields, so cron would run {quoted(rest)} as the command; "
            "for seconds, write seven fields as for supercronic, with the year last"
        )
    if zone := zone_named(rest.split(maxsplit=1)[0]):
        raise Refusal(f"cron would run the zone as the command; write CRON_TZ={zone} on a line above")
    return " ".join(times.split()), rest


def _unquoted(value: str) -> str:
    """Strips the quotes from a variable's value. Nothing in it is expanded, and a `#` is part of it."""
    is_quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1] if is_quoted else value


def _description(comments: list[str]) -> str | None:
    """Returns the short comment above a job, unless it is a legend or a job that is turned off."""
    if len(comments) > _MAX_DESCRIPTION_LINES or any(map(_is_boilerplate, comments)):
        return None
    return " ".join(filter(None, comments))[:1_000] or None


def _is_boilerplate(comment: str) -> bool:
    return bool(_LEGEND.search(comment) or _JOB.fullmatch(comment) or _VARIABLE.fullmatch(comment))
