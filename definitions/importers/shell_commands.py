"""Reads a shell command far enough to name it, and to see what it leaves running."""

import re
import shlex
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import PurePosixPath

_CONNECTIVE = re.compile(r"[&|;()]+")
# A command follows each of these.
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "{", "!"}
_CONDITIONS = ("if", "elif", "while", "until")
_NO_COMMAND = {"for", "case", "select", "fi", "done", "esac", "}"}
# Commands that only prepare for the one that matters.
_PRELUDES = {
    *("cd", "test", "[", "[[", "source", ".", "export", "sleep", "umask", "ulimit", "set", "command"),
    *("echo", "printf", "date", "read", "mkdir", "true", ":", "exit", "pgrep", "pidof", "which"),
}
_WRAPPERS = re.compile(
    r"nice|ionice|nohup|setsid|env|exec|time|timeout|sudo|su|runuser|flock|chronic|cronic|run-one|run-parts"
    r"|bundle|poetry|uv|run|(ba|z|da)?sh|python[\d.]*|php[\d.]*|perl|ruby|node|java"
    r"|manage\.py|django-admin|artisan|console|rake|\$\{?\w+\}?"
)
_NO_NAME = re.compile(r"[-{!].*|\d+[smhd]?|\w+=.*|.*\.(lock|lockfile|lck|pid)")
_EXTENSION = re.compile(r"\.(sh|bash|py|php|pl|rb|js|jar)$")
_SCRIPT_PATH = re.compile(rf"[\w.~$]*+/[\w./-]+{_EXTENSION.pattern}")
_WORK, _CONDITION, _PRELUDE = range(3)
_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_COMMAND_OPTION = re.compile(r"-[a-z]*c|--command|eval")

_QUOTED = re.compile(r"""\\.|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?|(?<!\S)#.*|\$\(\([^()]*+\)\)""")
_SUBSTITUTION = re.compile(r"\$\((?!\()[^)]*+|`[^`]*+`?")
_BACKGROUND = re.compile(r"(?<![&<>|])&(?![&>])")


def runs_in_background(command: str) -> bool:
    """Returns whether an `&` starts something that the shell does not wait for."""
    return "&" in command and any(map(_BACKGROUND.search, _shell_code(command)))


def redirects_as_in_bash(command: str) -> bool:
    return "&>" in command and any("&>" in code for code in _shell_code(command, nested=False))


def is_shell_word(word: str) -> bool:
    """Returns whether a word is known to begin a command, whatever is installed here."""
    return word in _KEYWORDS or word in _NO_COMMAND or word in _PRELUDES or bool(_WRAPPERS.fullmatch(word))


def name_of(command: str) -> str:
    """Returns the script that does the work: "backup" for `cd /srv && nice python backup.py --all`."""
    program = PurePosixPath(_main_program(command)).name
    return re.sub(r"\W+", "-", _EXTENSION.sub("", program)).strip("-")[:60] or "job"


def _shell_code(command: str, *, nested: bool = True) -> Iterator[str]:
    """Yields what a shell reads as code: the command without its quoted text, and the commands in that."""
    yield _QUOTED.sub("x", command)
    for text in _QUOTED.findall(command):
        if text.startswith('"'):
            yield from (_QUOTED.sub("x", inner) for inner in _SUBSTITUTION.findall(text))
    words = _words(command) if nested else []
    for option, word in pairwise(words):
        if _COMMAND_OPTION.fullmatch(option) and " " in word:
            yield from _shell_code(word)


def _main_program(command: str) -> str:
    """Returns the first script that is run, else one that is an argument, else the first program."""
    ranked = sorted(_simple_commands(command), key=lambda each: each[0])
    programs = [(rank, program) for rank, words in ranked if (program := _program_of(words))]
    scripts = (program for rank, program in programs if rank < _PRELUDE and _is_script(program))
    arguments = (
        word
        for rank, words in ranked
        for word in words
        if rank == _WORK
        and _SCRIPT_PATH.fullmatch(word)
        and not _WRAPPERS.fullmatch(PurePosixPath(word).name)
    )
    return next(chain(scripts, arguments, (program for _, program in programs)), "")


def _is_script(program: str) -> bool:
    return bool(_EXTENSION.search(program)) or ("/" in program and not program.startswith(_SYSTEM_FOLDERS))


def _simple_commands(command: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each command's words up to any redirection, after the part that it plays."""
    groups: list[list[str]] = [[]]
    for word in _words(command):
        if word == ")" and groups[-1][:1] == ["case"]:
            groups[-1] = []
        elif _CONNECTIVE.fullmatch(word):
            groups.append([])
        else:
            groups[-1].append(word)
    for words in groups:
        first = next((place for place, word in enumerate(words) if word not in _KEYWORDS), len(words))
        end = next((place for place, word in enumerate(words) if word.startswith((">", "<", "&>"))), None)
        own = words[first:end]
        if own and own[0] not in _NO_COMMAND:
            is_prelude = own[0] in _PRELUDES or PurePosixPath(own[0]).name in _PRELUDES
            yield _PRELUDE if is_prelude else _CONDITION if words[0] in _CONDITIONS else _WORK, own


def _program_of(words: list[str]) -> str:
    program = previous = ""
    for word in words:
        is_user = previous in ("-u", "--user") and PurePosixPath(program).name in ("sudo", "runuser")
        is_user |= PurePosixPath(program).name == "su" and previous != "-c"
        previous = word
        if is_user or _NO_NAME.fullmatch(word) or not re.search(r"\w", word):
            continue
        if " " in word and program:  # as in sh -c "..."
            return _main_program(word)
        program = word
        if not _WRAPPERS.fullmatch(PurePosixPath(word).name):
            break
    return program


def _words(text: str) -> list[str]:
    """Splits a command as a shell does, or at its spaces if a quote is left open."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return text.split()
