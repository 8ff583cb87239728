"""Recognises another scheduler's file, so that a refusal can name its format and say what to write."""

import re

_SAMPLE_CHARACTERS = 64 * 1024
_WRITE = "write a [schedules.NAME] table"

# The first that matches counts.
_FORMATS = (
    (
        r"""^[ \t-]*"?kind"?: *["']?CronJob|"kind": *"CronJob\"""",
        f"is a Kubernetes CronJob; {_WRITE} with its schedule as cron, its timeZone as timezone, and its "
        'concurrencyPolicy as overlap: "allow_all" for Allow, "skip" for Forbid, '
        '"terminate_other" for Replace',
    ),
    (
        r"^\[Timer\]|^On(Calendar|UnitActiveSec|BootSec) *=",
        f'is a systemd timer; {_WRITE} with OnCalendar as cron ("Mon..Fri 02:30" is "30 2 * * Mon-Fri"), '
        "OnUnitActiveSec as every, and RandomizedDelaySec as jitter",
    ),
    (
        r"^\[Service\]",
        "is a systemd service; write its ExecStart as the command of a [tasks.NAME] table, "
        "and its timer as a [schedules.NAME] table",
    ),
    (
        r"^[ \t]*(pipeline|triggers) *\{",
        f"is a Jenkinsfile; {_WRITE} with its trigger as cron, a number in place of each H, and jitter",
    ),
    (r"^[ \t]*- cron: ", f"is a YAML workflow, as of GitHub Actions; {_WRITE} with the same cron"),
    (
        r"<key>Start(Calendar)?Interval</key>",
        f"is a launchd job; {_WRITE} with StartCalendarInterval as calendar, or StartInterval as every",
    ),
    (r"^[ \t]*<Task\b", f"is a task of the Windows Task Scheduler; {_WRITE} with its triggers as calendar"),
    (
        r"^(\d+|@monthly)[ \t]+\d+[ \t]+[A-Za-z][\w.-]*[ \t]+[A-Za-z/]",
        f'is an anacrontab; {_WRITE} for each job, with cron = "@daily" or the like, and catchup = "latest"',
    ),
    (r"^apiVersion: ", f"is Kubernetes YAML, and a schedule file is TOML or JSON; {_WRITE} for each job"),
    (
        r"^[A-Za-z_][\w-]*:[ \t]*\n[ \t]*(- )?[\w-]+:(\s|$)",
        f"is YAML, and a schedule file is TOML or JSON; {_WRITE} for each job",
    ),
)
_CRONTAB = r"^[ \t]*([\d*][\d*,/-]*([ \t]+[\w*,/-]+){4}|@(reboot|hourly|daily|weekly|monthly))[ \t]+\S"


def foreign_format(text: str) -> str | None:
    """Names the format of a text that could not be read, if it is a known one, and says what to write."""
    sample = text[:_SAMPLE_CHARACTERS]
    return next((advice for sign, advice in _FORMATS if re.search(sign, sample, re.MULTILINE)), None)


def foreign_document(text: str) -> str | None:
    """Does as `foreign_format`, for a text that was given as a schedule file."""
    sample = text[:_SAMPLE_CHARACTERS]
    if re.search(
        r"""^[ \t]*\[(schedules|tasks|routes|targets)\b|"(schedules|tasks)"\s*:""", sample, re.MULTILINE
    ):
        return None  # a mistake in a file of ours, whose commands may hold anything
    if advice := foreign_format(sample):
        return advice
    if re.search(_CRONTAB, sample, re.MULTILINE):
        return "is a crontab; `dueline import crontab FILE` turns it into a schedule file"
    return None
