"""Splits a crontab into its jobs, each with the variables that are set above it."""

import re
from typing import NamedTuple

from ...messages.errors import Refusal, quoted

_VARIABLE = re.compile(r"""(?:"([^"=]+)"|'([^'=]+)'|([^\s=#*@"']+))\s*=\s*(.*)""")
# cronie keeps a job that begins with a hyphen out of its log.
_JOB = re.compile(r"-?(@\S+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_ONE_MORE_FIELD = re.compile(r"[\d*?][\d*,/-]*(?:\s|$)")
_LEGEND = re.compile(r"\bm(in|inute)?\s+h(our)?\s+(dom|day|mday)\b|\* +\* +\*|[|│]\s+[|│]", re.IGNORECASE)
_MAX_DESCRIPTION_LINES = 3


class Job(NamedTuple):
    line: int
    times: str
    rest: str  # the command, after the user if there is one
    variables: dict[str, str]
    comment: str | None


def read_jobs(text: str, problems: list[str]) -> list[Job]:
    jobs: list[Job] = []
    variables: dict[str, str] = {}
    comments: list[str] = []
    for number, written in enumerate(text.split("\n"), start=1):
        line = written.strip().lstrip("\ufeff\u200b")
        if line.startswith("#"):
            comments.append(line.lstrip("#").strip())
            continue
        try:
            if "\0" in line:
                raise Refusal("holds a NUL character, so this is not a text file")
            if variable := _VARIABLE.fullmatch(line):
                variables = variables | {variable[1] or variable[2] or variable[3]: _unquoted(variable[4])}
            elif line:
                jobs.append(Job(number, *_split_job(line), variables, _description(comments)))
        except Refusal as refusal:
            problems.append(f"line {number}: {refusal}")
        comments = []
    return jobs


def _split_job(line: str) -> tuple[str, str]:
    job = _JOB.fullmatch(line)
    if job is None:
        raise Refusal(f"expected NAME=VALUE, or five time fields and a command, got {quoted(line)}")
    if _ONE_MORE_FIELD.match(job[2]):
        raise Refusal(f"has more than five time fields, so cron would run {quoted(job[2])} as the command")
    return " ".join(job[1].split()), job[2]


def _unquoted(value: str) -> str:
    """Nothing in a value is expanded, and a `#` is part of it."""
    is_quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1] if is_quoted else value


def _description(comments: list[str]) -> str | None:
    """A short comment straight above a job is about it, unless it is a legend or a job that is turned off."""
    if len(comments) > _MAX_DESCRIPTION_LINES or any(map(_is_boilerplate, comments)):
        return None
    return " ".join(filter(None, comments))[:1_000] or None


def _is_boilerplate(comment: str) -> bool:
    return bool(_LEGEND.search(comment) or _JOB.fullmatch(comment) or _VARIABLE.fullmatch(comment))
