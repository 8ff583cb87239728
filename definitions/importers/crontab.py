"""Imports a crontab's jobs as schedules, and their commands as tasks."""

import os
import pwd
import re
import shlex
import zlib
from typing import NamedTuple

from ...messages.errors import Refusal, collecting, problems_of, quoted
from ...messages.zones import load_zone
from ...rules.times import timetable
from ..definition_reader import read_definition
from ..file_limits import MAX_FILE_BYTES, MAX_FILE_SIZE
from ..foreign_files import foreign_format
from . import shell_commands
from .cron_field_writer import SCALES
from .crontab_lines import MAX_PROBLEMS, Job, read_crontab
from .crontab_users import UserColumn
from .imported import Imported, Table
from .secrets import holds_secret, is_secret

# cron lets runs overlap, and makes up for a pause of five minutes at most. `dueline worker` claims.
_LIKE_CRON = {"overlap": "allow_all", "catchup_window": "5m", "claims": True}
_READ_BY_CRON = ("CRON_TZ", "RANDOM_DELAY")
_BSD_NAMES = {"@every_minute": "* * * * *", "@every_second": "@every 1s"}
_FIELDS = ("minute", "hour", "day_of_month", "month", "day_of_week")
_RANDOM = re.compile(r"([0-9]{0,2})~([0-9]{0,2})")
# -n and -q are about mail and the log. -s asks for one run at a time.
_FLAGS = re.compile(r"(?:-[nqs]+\s+)*")
_PING = re.compile(
    r"(?:\S*/)?dueline\s+ping\s+(?:--only-if-watched\s+)?(\w[\w.-]*)\s+(?:--only-if-watched\s+)?--\s+"
)

_DEFAULT_SHELL = "/bin/sh"
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200b\u202f\u2060\ufeff]")
_BEFORE_PERCENT = re.compile(r"((?:[^\\%]++|\\.?)*+)(%?)(.*)")


class Machine(NamedTuple):
    """What cron takes from the machine that it runs on. What is None, the file has to show."""

    timezone: str
    home: str | None
    is_system: bool | None
    is_supercronic: bool | None = None


class Command(NamedTuple):
    text: str
    input_lines: list[str]
    is_cut: bool = False


def import_crontab(text: str, machine: Machine, imported: Imported) -> None:
    """Adds each job to `imported`. A refusal lists all the lines that cron could not use either."""
    problems: list[str] = []
    jobs, last_variables = read_crontab(text, problems)
    if problems and (advice := foreign_format(text)):
        raise Refusal(advice)
    if machine.is_supercronic is None:
        machine = machine._replace(is_supercronic=_shows_supercronic(jobs, imported))
    if machine.is_supercronic:
        jobs = [job._replace(variables=last_variables) for job in jobs]
    _check_size_of_variables(jobs)
    users = UserColumn(jobs, machine.is_system, imported)
    for job in jobs:
        if len(problems) > MAX_PROBLEMS:
            break
        with collecting(problems, f"line {job.line}"):
            _import_job(job, *users.split(job), machine, imported)
    if problems:
        raise Refusal(*problems)


def _shows_supercronic(jobs: list[Job], imported: Imported) -> bool:
    job = next((job for job in jobs if job.field_count > len(_FIELDS)), None)
    if job is not None:
        imported.note(
            f"line {job.line}",
            f"has {job.field_count} time fields, so the file is read as supercronic reads it: "
            "a job's runs do not overlap, % is plain text, and variables hold for the whole file",
        )
    return job is not None


def _check_size_of_variables(jobs: list[Job]) -> None:
    """Refuses a file whose variables, written out for each task, would make too large a schedule file."""
    total_characters, characters, counted = 0, 0, None
    for job in jobs:
        if job.variables is not counted:
            counted = job.variables
            characters = sum(len(f'{name} = "{value}", ') for name, value in counted.items())
        total_characters += characters
        if total_characters > MAX_FILE_BYTES:
            raise Refusal(f"its variables, copied into each task, are over the limit of {MAX_FILE_SIZE}")


def _import_job(job: Job, user: str | None, written: str, machine: Machine, imported: Imported) -> None:
    place, variables = f"line {job.line}", job.variables
    flags = _FLAGS.match(written)
    assert flags is not None
    written = written[flags.end() :]
    name = job.name
    if ping := _PING.match(written):
        # Under a worker, `ping --only-if-watched` would step aside, and the run succeed with nothing done.
        name, written = ping[1], written[ping.end() :]
        imported.note(place, "`dueline ping` is left out of the command, since a worker reports its runs")
    elif "--only-if-watched" in written:
        imported.note(place, "take `dueline ping` out of the task's command, or it will not run the job")
    command = Command(written, []) if machine.is_supercronic else _split_command(written)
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
        **({"overlap": "skip"} if "s" in flags[0] or machine.is_supercronic else {}),
    }
    shell = variables.get("SHELL") or _DEFAULT_SHELL
    task = {
        "command": _task_command(command, shell),
        "cwd": _folder_of(user, variables, machine, imported),
        "env": _environment_of(variables, imported) or None,
    }
    imported.add(name or shell_commands.name_of(command.text), schedule, task)
    if user:
        imported.note(None, f"a worker keeps its own user, so run one as {user} with --queue {user}")
    _note_variables(variables, times["timezone"], imported)
    _note_escapes(place, written, command, machine, imported)
    _note_background(place, command.text, shell, imported)
    if _ODD_SPACE.search(command.text):
        imported.note(
            place, "the command has a non-breaking or zero-width space, which a shell takes for a letter"
        )
    if holds_secret(written):
        imported.note(place, "the command seems to hold a secret; move it to the worker's environment")


def _times_of(job: Job, machine: Machine, imported: Imported) -> Table | None:
    """Returns a job's `cron` and `timezone`, or None for a job that is left out."""
    place, keyword = f"line {job.line}", job.times.lower()
    whole = quoted(f"{job.times} {job.rest}")
    if keyword == "@reboot" or keyword[1:].isdecimal():
        when = "when a machine starts" if keyword == "@reboot" else "some time after its last run"
        imported.leave_out(place, f"{whole} runs {when}, not at set times; leave it in cron")
        return None
    if keyword.startswith("@every "):
        imported.note(None, "@every counts from 1970-01-01T00:00:00Z, and not from the scheduler's start")
    with problems_of("CRON_TZ"):
        zone = load_zone(job.variables.get("CRON_TZ") or machine.timezone).key
    if machine.is_supercronic and not keyword.startswith("@"):
        times = {**_supercronic_times(job, imported), "timezone": zone}
    elif job.field_count > len(_FIELDS):
        raise Refusal("has more than five time fields, which only supercronic reads")
    else:
        times = {"cron": _BSD_NAMES.get(keyword) or _with_random_values(job, imported), "timezone": zone}
    if timetable(read_definition(times).times).next_after(-1) is None:
        imported.leave_out(place, f"{whole} matches no date, so it never runs")
        return None
    return times


def _supercronic_times(job: Job, imported: Imported) -> Table:
    """Rewrites supercronic's fields, of which a sixth is the year, so that they mean the same here."""
    fields = job.times.split()
    if job.field_count == 6:
        imported.note(
            f"line {job.line}",
            f"as in supercronic, {quoted(job.times)} begins with the minute and ends with the year; "
            "seconds need seven fields",
        )
        fields = fields[:5] if fields[5] == "*" else ["0", *fields]
    fields = ["*" if field == "?" else field for field in fields]
    day, weekday = (2, 4) if len(fields) == 5 else (3, 5)
    if "*" not in (fields[day], fields[weekday]):
        # Either day will do, even if it is a step such as */2.
        fields[day] = fields[day].replace("*", "1-31")
        fields[weekday] = fields[weekday].replace("*", "0-6")
        return {"cron": " ".join(fields), "dialect": "cron"}
    if re.search(r"\dW", fields[day].upper()):
        names = _FIELDS if len(fields) == 5 else ("second", *_FIELDS, "year")
        return {"calendar": dict(zip(names, fields, strict=True))}
    return {"cron": " ".join(fields)}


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


def _environment_of(variables: dict[str, str], imported: Imported) -> dict[str, str]:
    environment = {}
    for name, value in variables.items():
        if is_secret(name, value):
            imported.note(
                name,
                "looks like a secret, so it is not in the file; set it in the worker's environment, "
                "which commands inherit",
            )
        elif name not in _READ_BY_CRON:
            environment[name] = value
    return environment


def _folder_of(
    user: str | None, variables: dict[str, str], machine: Machine, imported: Imported
) -> str | None:
    if not machine.is_supercronic:
        return variables.get("HOME") or machine.home or _home_of(user, imported)
    if machine.home is None:
        imported.note(None, "tasks run in the file's folder; for the one where supercronic ran, add --home")
    return machine.home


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


def _note_escapes(place: str, written: str, command: Command, machine: Machine, imported: Imported) -> None:
    if machine.is_supercronic:
        if "%" in written:
            imported.note(place, "as in supercronic, a % does not end the command, and \\% is left as it is")
        return
    if command.is_cut:
        imported.note(
            place,
            f"as in cron, the command ends at its first %: {quoted(command.text)}. "
            "What follows is its input; a plain % is written \\%",
        )
    if "\\\\" in written:
        imported.note(place, "two backslashes are read as one, as by Debian's cron and unlike cronie")


def _note_background(place: str, command: str, shell: str, imported: Imported) -> None:
    why = "since a worker ends whatever a command leaves running"
    if shell_commands.runs_in_background(command):
        is_final = command.endswith("&")
        advice = "remove the final &" if is_final else "remove the & that runs a part in the background"
        imported.note(place, f"{advice}, unless the same shell has a `wait` for it, {why}")
    if shell.endswith(("/sh", "/dash")) and shell_commands.redirects_as_in_bash(command):
        imported.note(
            place, f"write >FILE 2>&1 for &>FILE, whose & Debian's sh takes to mean the background, {why}"
        )


def _split_command(written: str) -> Command:
    """Splits as Debian's cron does: the first bare % ends the command, and each later one an input line."""
    parts = _BEFORE_PERCENT.fullmatch(written)
    assert parts is not None
    text = re.sub(r"\\([\\%])", r"\1", parts[1])
    fed = re.sub(r"\\%|%", lambda match: "\n" if match[0] == "%" else "%", parts[3])
    return Command(text.rstrip(), fed.removesuffix("\n").split("\n") if fed else [], bool(parts[2]))


def _task_command(command: Command, shell: str) -> str | list[str]:
    """Returns a task's `command`, in which a string is run by /bin/sh."""
    in_shell = [shell, "-c", command.text]
    if command.input_lines:
        return f"printf '%s\\n' {shlex.join(command.input_lines)} | {shlex.join(in_shell)}"
    return command.text if shell == _DEFAULT_SHELL else in_shell
