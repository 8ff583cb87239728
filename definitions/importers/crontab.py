"""Imports a crontab's jobs as schedules, and their commands as tasks."""

import os
import pwd
import re
import shlex
import shutil
import zlib
from pathlib import PurePosixPath
from typing import NamedTuple

from ...messages.errors import Refusal, collecting, problems_of, quoted
from ...messages.zones import load_zone
from ...rules.times import timetable
from ..definition_reader import read_definition
from .cron_field_writer import SCALES
from .imported import Imported, Table

# cron lets runs overlap, and makes up for a pause of five minutes at most. `dueline worker` claims.
_LIKE_CRON = {"overlap": "allow_all", "catchup_window": "5m", "claims": True}
_READ_BY_CRON = ("CRON_TZ", "RANDOM_DELAY")
_BSD_NAMES = {"@every_minute": "* * * * *", "@every_second": "@every 1s"}
_FIELDS = ("minute", "hour", "day_of_month", "month", "day_of_week")
_RANDOM = re.compile(r"([0-9]{0,2})~([0-9]{0,2})")
# -n and -q are about mail and the log. -s asks for one run at a time.
_FLAGS = re.compile(r"(?:-[nqs]+\s+)*")
_USER = re.compile(r"([A-Za-z_][\w.-]*)\s+(\S.*)")

_VARIABLE = re.compile(r"""(?:"([^"=]+)"|'([^'=]+)'|([^\s=#*@"']+))\s*=\s*(.*)""")
# cronie keeps a job that begins with a hyphen out of its log.
_JOB = re.compile(r"-?(@\S+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_ONE_MORE_FIELD = re.compile(r"[\d*?][\d*,/-]*(?:\s|$)")
_LEGEND = re.compile(r"\bm(in|inute)?\s+h(our)?\s+(dom|day|mday)\b|\* +\* +\*|[|│]\s+[|│]", re.IGNORECASE)
_MAX_DESCRIPTION_LINES = 3

_DEFAULT_SHELL = "/bin/sh"
_BEFORE_PERCENT = re.compile(r"((?:[^\\%]|\\.?)*)%?(.*)")
_CONNECTIVES = {"&&", "||", ";", "|", "&", "(", ")"}
# Commands that only prepare for the one that matters.
_PRELUDES = {
    "cd",
    "test",
    "[",
    "[[",
    "source",
    ".",
    "export",
    "sleep",
    "umask",
    "set",
    "command",
    "echo",
    "}",
}
_WRAPPERS = re.compile(
    r"nice|ionice|nohup|env|exec|time|timeout|sudo|flock|chronic|cronic|run-one|run-parts|bundle|poetry|uv|run"
    r"|(ba|z|da)?sh|python[\d.]*|php[\d.]*|perl|ruby|node|java|manage\.py|django-admin|artisan|console|rake"
)
_NO_NAME = re.compile(r"[-{!].*|\d+[smhd]?|\w+=.*|.*\.(lock|lockfile|lck|pid)")
_EXTENSION = re.compile(r"\.(sh|bash|py|php|pl|rb|js|jar)$")


class Machine(NamedTuple):
    """What cron takes from the machine that it runs on. `is_system` is None if the file has to show it."""

    timezone: str
    home: str | None
    is_system: bool | None


class Job(NamedTuple):
    line: int
    times: str
    rest: str  # the command, after the user if there is one
    variables: dict[str, str]
    comment: str | None


class Command(NamedTuple):
    text: str
    input_lines: list[str]


def import_crontab(text: str, machine: Machine, imported: Imported) -> None:
    """Adds each job to `imported`. A refusal lists all the lines that cron could not use either."""
    problems: list[str] = []
    jobs = _read_jobs(text, problems)
    if machine.is_system is None:
        machine = machine._replace(is_system=_has_user_column(jobs, imported))
    for job in jobs:
        with collecting(problems, f"line {job.line}"):
            _import_job(job, machine, imported)
    if problems:
        raise Refusal(*problems)


def _has_user_column(jobs: list[Job], imported: Imported) -> bool:
    """Returns whether the jobs name users. `mail` and `backup` are programs too, so they settle nothing."""
    columns = [_USER.fullmatch(job.rest) for job in jobs]
    names = [column[1] for column in columns if column]
    if not jobs or len(names) < len(jobs):
        return False
    if {"root", "www-data"} & set(names):
        imported.note(None, "the sixth column is read as a user; if it is not, add --no-system")
        return True
    if all(_may_be_user(name) for name in names):
        imported.note(None, f"{quoted(names[0])} is read as a program; if it is a user, add --system")
    return False


def _may_be_user(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return name != "cd" and not shutil.which(name)
    return True


def _import_job(job: Job, machine: Machine, imported: Imported) -> None:
    place, variables = f"line {job.line}", job.variables
    user, written = _split_user(job.rest) if machine.is_system else (None, job.rest)
    flags = _FLAGS.match(written)
    assert flags is not None
    command = _split_command(written[flags.end() :])
    if not command.text:
        raise Refusal("has no command before its %")
    times = _times_of(job, machine, imported)
    if times is None:
        return
    schedule = {
        "description": job.comment,
        **times,
        "jitter": _jitter_of(variables),
        "queue": user,
        **_LIKE_CRON,
        **({"overlap": "skip"} if "s" in flags[0] else {}),
    }
    task = {
        "command": _task_command(command, variables.get("SHELL") or _DEFAULT_SHELL),
        "cwd": variables.get("HOME") or machine.home or _home_of(user, imported),
        "env": {name: value for name, value in variables.items() if name not in _READ_BY_CRON} or None,
    }
    imported.add(_name_of(command), schedule, task)
    if user:
        imported.note(None, f"a worker keeps its own user, so run one as {user} with --queue {user}")
    _note_variables(variables, times["timezone"], imported)
    _note_command(place, written, command, imported)


def _split_user(rest: str) -> tuple[str, str]:
    column = _USER.fullmatch(rest)
    if column is None:
        raise Refusal(f"expected a user and a command, got {quoted(rest)}; with no user, add --no-system")
    return column[1], column[2]


def _times_of(job: Job, machine: Machine, imported: Imported) -> Table | None:
    """Returns a job's `cron` and `timezone`, or None for a job that is left out."""
    place, keyword = f"line {job.line}", job.times.lower()
    whole = quoted(f"{job.times} {job.rest}")
    if keyword == "@reboot" or keyword[1:].isdecimal():
        when = "when a machine starts" if keyword == "@reboot" else "some time after its last run"
        imported.leave_out(place, f"{whole} runs {when}, not at set times; leave it in cron")
        return None
    with problems_of("CRON_TZ"):
        zone = load_zone(job.variables.get("CRON_TZ") or machine.timezone).key
    times = {"cron": _BSD_NAMES.get(keyword) or _with_random_values(job, imported), "timezone": zone}
    if timetable(read_definition(times).times).next_after(-1) is None:
        imported.leave_out(place, f"{whole} matches no date, so it never runs")
        return None
    return times


def _with_random_values(job: Job, imported: Imported) -> str:
    """Fixes each `~` at one value. cronie and OpenBSD pick one each time that they load the file."""
    if "~" not in job.times:
        return job.times
    fields = []
    for name, text in zip(_FIELDS, job.times.split(), strict=False):
        if bounds := _RANDOM.fullmatch(text):
            choices = range(int(bounds[1] or SCALES[name][0]), int(bounds[2] or SCALES[name][-1]) + 1)
            text = str(choices[zlib.crc32(job.rest.encode()) % len(choices)]) if choices else text
        fields.append(text)
    imported.note(
        f"line {job.line}", f"the random {quoted(job.times)} is fixed as {quoted(' '.join(fields))}"
    )
    return " ".join(fields)


def _jitter_of(variables: dict[str, str]) -> str | None:
    minutes = variables.get("RANDOM_DELAY") or "0"
    if not minutes.isdecimal():
        raise Refusal(f"RANDOM_DELAY: expected a number of minutes, got {quoted(minutes)}")
    return f"{minutes}m" if minutes.strip("0") else None


def _home_of(user: str | None, imported: Imported) -> str | None:
    try:
        home = os.path.expanduser("~") if user is None else pwd.getpwnam(user).pw_dir
    except KeyError:
        home = ""
    if not os.path.isdir(home):
        imported.note(
            None, f"{user or 'this user'} has no home here, so those tasks run in the file's folder"
        )
        return None
    return home


def _note_variables(variables: dict[str, str], zone: str, imported: Imported) -> None:
    if address := variables.get("MAILTO"):
        imported.note(
            "MAILTO",
            f"nothing is mailed to {address}. `dueline logs` shows a run's output, "
            "and `dueline notify` reports failures",
        )
    if variables.get("TZ", zone) != zone:
        imported.note("TZ", f"as in cron, it is only passed to commands. Their times are in {zone}")


def _note_command(place: str, written: str, command: Command, imported: Imported) -> None:
    if _looks_cut_short(command):
        imported.note(place, f"as in cron, the command ends at its first %: {quoted(command.text)}")
    if _runs_in_background(command):
        imported.note(place, "remove the final &, since a worker ends whatever a command leaves running")
    if "\\\\" in written:
        imported.note(place, "two backslashes are read as one, as by Debian's cron and unlike cronie")


def _read_jobs(text: str, problems: list[str]) -> list[Job]:
    """Splits a crontab into its jobs, each with the variables that are set above it."""
    jobs: list[Job] = []
    variables: dict[str, str] = {}
    comments: list[str] = []
    for number, written in enumerate(text.split("\n"), start=1):
        line = written.strip().lstrip("\ufeff\u200b")
        if line.startswith("#"):
            comments.append(line.lstrip("#").strip())
            continue
        with collecting(problems, f"line {number}"):
            if "\0" in line:
                raise Refusal("holds a NUL character, so this is not a text file")
            if variable := _VARIABLE.fullmatch(line):
                variables = variables | {variable[1] or variable[2] or variable[3]: _unquoted(variable[4])}
            elif line:
                jobs.append(Job(number, *_split_job(line), variables, _description(comments)))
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


def _split_command(written: str) -> Command:
    """Splits as Debian's cron does: the first bare % ends the command, and each later one an input line."""
    parts = _BEFORE_PERCENT.fullmatch(written)
    assert parts is not None
    text = re.sub(r"\\([\\%])", r"\1", parts[1])
    fed = re.sub(r"\\%|%", lambda match: "\n" if match[0] == "%" else "%", parts[2])
    return Command(text.rstrip(), fed.removesuffix("\n").split("\n") if fed else [])


def _task_command(command: Command, shell: str) -> str | list[str]:
    """Returns a task's `command`, in which a string is run by /bin/sh."""
    in_shell = [shell, "-c", command.text]
    if command.input_lines:
        return f"printf '%s\\n' {shlex.join(command.input_lines)} | {shlex.join(in_shell)}"
    return command.text if shell == _DEFAULT_SHELL else in_shell


def _looks_cut_short(command: Command) -> bool:
    """Returns whether the % was more likely meant for `date` than for cron."""
    return bool(command.input_lines) and (command.text.endswith("+") or _words(command.text) is None)


def _runs_in_background(command: Command) -> bool:
    return (_words(command.text) or [""])[-1] == "&"


def _name_of(command: Command) -> str:
    """Returns the program that does the work: "backup" for `cd /srv && nice python backup.py --all`."""
    simple_commands: list[list[str]] = [[]]
    for word in _words(command.text) or command.text.split():
        if word in _CONNECTIVES:
            simple_commands.append([])
        elif word != "{":
            simple_commands[-1].append(word)
    simple_commands = [words for words in simple_commands if words]
    working = [words for words in simple_commands if PurePosixPath(words[0]).name not in _PRELUDES]
    names = (_program_of(words) for words in working + simple_commands)
    return next(filter(None, names), "job")


def _program_of(words: list[str]) -> str:
    name = ""
    for word in words:
        if word.startswith((">", "<", "&>")):
            break
        if _NO_NAME.fullmatch(word) or not word.strip():
            continue
        if " " in word and name:  # as in sh -c "..."
            return _name_of(Command(word, []))
        name = PurePosixPath(word).name
        if not _WRAPPERS.fullmatch(name):
            break
    return re.sub(r"\W+", "-", _EXTENSION.sub("", name)).strip("-")[:60]


def _words(text: str) -> list[str] | None:
    """Splits a command as a shell does. Returns None if a quote is left open."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return None
