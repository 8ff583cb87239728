"""Starts a command in such a way that it never runs without its guard's knowledge."""

import errno
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Mapping

from ...definitions.task_reader import CommandTask
from .process_tree import TELL_GUARD, Guard
from .run_environment import task_environment

_SHELL = "/bin/sh"
# The command follows on the same line, so that the shell's errors give its own line numbers.
_PREAMBLE = f"{TELL_GUARD} || exit; exec </dev/null; "
_SHELL_VARIABLE = re.compile(rb"[A-Za-z_]\w*")
_CANNOT_RUN_STATUSES = (126, 127)


class Program:
    """A task's arguments and environment, which are worked out once for all of its runs."""

    def __init__(self, task: CommandTask) -> None:
        self._task = task

    def spawn(self, run_variables: Mapping[bytes, bytes], guard: Guard) -> subprocess.Popen[bytes]:
        """Starts the command in a session of its own, with its output in one pipe. Raises OSError."""
        return guard.watch(
            lambda pipe: subprocess.Popen(
                self._arguments,
                cwd=self._task.cwd,
                env={**self._environment, **run_variables},
                stdin=pipe,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                bufsize=0,
            )
        )

    def start_error(self, status: int) -> OSError | None:
        """Returns why a list's program did not start, if the status is the shell's and not the program's."""
        if isinstance(self._task.command, str) or status not in _CANNOT_RUN_STATUSES:
            return None
        program, search_path = self._task.command[0], self._environment.get(b"PATH", os.defpath)
        folders = [""] if "/" in program else os.fsdecode(search_path).split(":")
        paths = [os.path.join(self._task.cwd, folder, program) for folder in folders]
        if any(map(shutil.which, paths)):
            return None
        number = errno.EACCES if any(map(os.path.exists, paths)) else errno.ENOENT
        return OSError(number, os.strerror(number), program)

    @functools.cached_property
    def _environment(self) -> dict[bytes, bytes]:
        return task_environment(self._task.env)

    @functools.cached_property
    def _arguments(self) -> list[str | bytes]:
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
