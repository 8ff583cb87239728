"""Starts a command in such a way that it never runs without its guard's knowledge."""

import errno
import functools
import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

from ...definitions.task_reader import CommandTask
from .guard import TELL_GUARD, Guard
from .marks import MARK_VARIABLE
from .run_environment import task_environment

_SHELL = "/bin/sh"
# The command follows on the same line, so that the shell's errors give its own line numbers.
_PREAMBLE = f"{TELL_GUARD} || exit; exec </dev/null; "
_SHELL_VARIABLE = re.compile(rb"[A-Za-z_]\w*")
_CANNOT_RUN_STATUSES = (126, 127)
_SEARCH_SECONDS = 0.1

_Process = subprocess.Popen[bytes]


class Program:
    """A task's arguments and environment, which are worked out once for all of its runs."""

    def __init__(self, task: CommandTask) -> None:
        self._task = task
        self._path: str | None = None
        self._path_time = -math.inf

    def spawn(self, run_variables: Mapping[bytes, bytes], guard: Guard) -> _Process:
        """Starts the command in a session of its own, with its output in one pipe. Raises OSError."""
        command, environment = self._task.command, {**self._environment, **run_variables}

        def start(arguments: Sequence[str | bytes], stdin: BinaryIO, path: str | None = None) -> _Process:
            return subprocess.Popen(
                arguments,
                executable=path,
                cwd=self._task.cwd,
                env=environment,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                bufsize=0,
            )

        if isinstance(command, str) or not guard.mark:
            return guard.watch(lambda pipe: start(self._shell_arguments, pipe))
        environment[MARK_VARIABLE] = guard.mark
        if path := self._find(command[0]):
            with suppress(OSError):  # a later match on PATH may work
                return guard.watch_marked(lambda: start(command, guard.no_input, path))
        return guard.watch_marked(lambda: start(command, guard.no_input))

    def start_error(self, status: int) -> OSError | None:
        """Returns why a list's program did not start, if the status is the shell's and not the program's."""
        if isinstance(self._task.command, str) or status not in _CANNOT_RUN_STATUSES:
            return None
        program = self._task.command[0]
        paths = self._paths_of(program)
        if any(map(shutil.which, paths)):
            return None
        number = errno.EACCES if any(map(os.path.exists, paths)) else errno.ENOENT
        return OSError(number, os.strerror(number), program)

    def _paths_of(self, program: str) -> list[str]:
        search_path = self._environment.get(b"PATH", os.defpath)
        folders = [""] if "/" in program else os.fsdecode(search_path).split(":")
        return [os.path.join(os.path.abspath(self._task.cwd), folder, program) for folder in folders]

    def _find(self, program: str) -> str | None:
        """Returns the path of a program that PATH leads to. Starts that follow closely share one search."""
        if "/" not in program and time.monotonic() > self._path_time + _SEARCH_SECONDS:
            self._path = next(filter(shutil.which, self._paths_of(program)), None)
            self._path_time = time.monotonic()
        return self._path

    @functools.cached_property
    def _environment(self) -> dict[bytes, bytes]:
        return task_environment(self._task.env)

    @functools.cached_property
    def _shell_arguments(self) -> list[str | bytes]:
        command = self._task.command
        if isinstance(command, str):
            return [_SHELL, "-c", _PREAMBLE + command]
        arguments: list[str | bytes] = [_SHELL, "-c", _PREAMBLE + 'exec "$@"', _SHELL]
        # Some shells drop a variable with a name such as "app.mode", so `env` puts those back.
        variables = self._environment.items()
        dropped = [name + b"=" + value for name, value in variables if not _SHELL_VARIABLE.fullmatch(name)]
        if dropped and "=" not in command[0]:  # `env` would take such a program for a variable
            arguments += ["/usr/bin/env", "--", *dropped]
        return [*arguments, *command]
