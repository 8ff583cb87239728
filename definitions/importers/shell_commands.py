"""Works out what a crontab's command gives its shell, what input it gets, and what to call it."""

import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

DEFAULT_SHELL = "/bin/sh"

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


class Command(NamedTuple):
    text: str
    input_lines: list[str]


def split_command(written: str) -> Command:
    """Splits as Debian's cron does: the first bare % ends the command, and each later one an input line."""
    parts = _BEFORE_PERCENT.fullmatch(written)
    assert parts is not None
    text = re.sub(r"\\([\\%])", r"\1", parts[1])
    fed = re.sub(r"\\%|%", lambda match: "\n" if match[0] == "%" else "%", parts[2])
    return Command(text.rstrip(), fed.removesuffix("\n").split("\n") if fed else [])


def task_command(command: Command, shell: str) -> str | list[str]:
    """Returns a task's `command`, in which a string is run by /bin/sh."""
    in_shell = [shell, "-c", command.text]
    if command.input_lines:
        return f"printf '%s\\n' {shlex.join(command.input_lines)} | {shlex.join(in_shell)}"
    return command.text if shell == DEFAULT_SHELL else in_shell


def looks_cut_short(command: Command) -> bool:
    """Returns whether the % was more likely meant for `date` than for cron."""
    return bool(command.input_lines) and (command.text.endswith("+") or _words(command.text) is None)


def runs_in_background(command: Command) -> bool:
    return (_words(command.text) or [""])[-1] == "&"


def name_of(command: Command) -> str:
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
            return name_of(Command(word, []))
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
