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
# What these take in quotes is no shell code.
_INTERPRETERS = re.compile(r"python[\d.]*|php[\d.]*|perl|ruby|node")
_NO_NAME = re.compile(r"[-{!].*|\d+[smhd]?|\w+=.*|.*\.(lock|lockfile|lck|pid)")
_OPTIONS_WITH_VALUES = {
    "sudo": ("-u", "--user"),
    "runuser": ("-u", "--user"),
    "timeout": ("-s", "--signal"),
}
_EXTENSION = re.compile(r"\.(sh|bash|py|php|pl|rb|js|jar)$")
_SCRIPT = re.compile(rf"[\w.~$/-]+{_EXTENSION.pattern}")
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
        if _COMMAND_OPTION.fullmatch(option) and (" " in word or word.endswith("&")):
            yield from _shell_code(word)


def _main_program(command: str) -> str:
    """Returns the first script that is run, else one that is an argument, else the first program."""
    ranked = sorted(_simple_commands(command), key=lambda each: each[0])
    programs = [(rank, program) for rank, words in ranked if (program := _program_of(words))]
    scripts = (program for rank, program in programs if rank < _PRELUDE and _is_script(program))
    arguments = (script for rank, words in ranked if rank == _WORK for script in _scripts_among(words))
    others = sorted(programs, key=lambda each: (each[0], _is_wrapper(each[1])))
    return next(chain(scripts, arguments, (program for _, program in others)), "")


def _scripts_among(words: list[str]) -> Iterator[str]:
    for previous, word in pairwise(["", *words]):
        if _SCRIPT.fullmatch(word) and not _is_wrapper(word) and ("/" in word or _is_wrapper(previous)):
            yield word


def _is_wrapper(program: str) -> bool:
    return bool(_WRAPPERS.fullmatch(PurePosixPath(program).name))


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
        wrapper = PurePosixPath(program).name
        is_value = previous in _OPTIONS_WITH_VALUES.get(wrapper, ()) or (wrapper == "su" and previous != "-c")
        previous = word
        if is_value or _NO_NAME.fullmatch(word) or not re.search(r"\w", word):
            continue
        if " " in word and program:  # as in sh -c "..."
            return program if _INTERPRETERS.fullmatch(wrapper) else _main_program(word)
        program = word
        if not _is_wrapper(word):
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
