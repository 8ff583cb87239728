"""Starts a command in such a way that it never runs without its guard's knowledge."""

import errno
import os
import re
import shutil
import subprocess
from contextlib import suppress

from ...definitions.task_reader import CommandTask
from .process_tree import Guard

_SHELL = "/bin/sh"
# The shell becomes the command once it has read a line. If the worker dies first, it reads the end and exits.
_WAIT_THEN_RUN = 'read _ && exec "$@" </dev/null'
_SHELL_VARIABLE = re.compile(rb"[A-Za-z_]\w*")


def spawn_guarded(
    task: CommandTask, environment: dict[bytes, bytes], guard: Guard
) -> subprocess.Popen[bytes]:
    """Starts the command in a session of its own, with its output in one pipe. Raises OSError."""
    process = subprocess.Popen(
        [_SHELL, "-c", _WAIT_THEN_RUN, _SHELL, *_arguments(task, environment)],
        cwd=task.cwd,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        bufsize=0,
    )
    assert process.stdin is not None
    with process.stdin:
        guard.watch(process.pid)
        with suppress(BrokenPipeError):  # it was killed, which its exit status will say
            process.stdin.write(b"\n")
    return process


def _arguments(task: CommandTask, environment: dict[bytes, bytes]) -> list[str | bytes]:
    if isinstance(task.command, str):
        return [_SHELL, "-c", task.command]
    program = task.command[0]
    # The shell would report these only as an exit status, like one of the command's own.
    folders = [""] if "/" in program else os.fsdecode(environment.get(b"PATH", os.defpath)).split(":")
    paths = [os.path.join(task.cwd, folder, program) for folder in folders]
    if not any(map(shutil.which, paths)):
        number = errno.EACCES if any(map(os.path.exists, paths)) else errno.ENOENT
        raise OSError(number, os.strerror(number), program if os.path.isdir(task.cwd) else str(task.cwd))
    # Some shells drop a variable with a name such as "app.mode", so `env` puts those back.
    dropped = [b"=".join(item) for item in environment.items() if not _SHELL_VARIABLE.fullmatch(item[0])]
    if dropped and "=" not in program:  # `env` would take such a program for a variable
        return ["/usr/bin/env", "--", *dropped, *task.command]
    return [*task.command]
