"""Runs one of a file's `[tasks]` as a subprocess."""

import errno
import subprocess
from contextlib import ExitStack

from ...messages.log_text import without_colours
from ...sdk import Cancelled, Context, TaskFailed
from ...sdk.connection import log
from ...sdk.context import call_on_stop, output_writer
from ..exit_status import described_exit, shell_status
from ..last_output import last_lines
from .guard import Guard
from .process import CommandProcess
from .run_environment import run_variables
from .spawn import Program

_ERROR_TAIL_BYTES = 1_000
# The machine is short of these for the moment, which is no fault of the command's.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN)
_SHORTAGE_WAIT_SECONDS = 1.0


def run_command(program: Program, guard: Guard, grace_seconds: float, context: Context) -> dict[str, object]:
    """Runs the command, and returns its exit code and last output. Raises TaskFailed or Cancelled."""
    with ExitStack() as files, _start(program, guard, context, files) as process:
        command = CommandProcess(process, grace_seconds, output_writer(context))
        try:
            call_on_stop(context, command.stop)
            command.wait()
        finally:
            command.kill_what_is_left()
            guard.release(process.pid)
            tail = command.finish()

    status = process.returncode
    # As a shell reports a signal, so that both forms of `command` agree.
    result: dict[str, object] = {"exit_code": shell_status(status), "output": tail}
    if command.was_stopped:
        raise Cancelled(result=result)
    if error := program.start_error(status):
        raise _not_started(error)
    if status != 0:
        last_output = last_lines(without_colours(tail).strip(), _ERROR_TAIL_BYTES)
        raise TaskFailed(described_exit(status) + (f": {last_output}" if last_output else ""), result=result)
    return result


def _start(program: Program, guard: Guard, context: Context, files: ExitStack) -> subprocess.Popen[bytes]:
    """Starts the command, waiting for as long as the machine has no process or descriptor to spare."""
    has_waited = False
    while True:
        try:
            return program.spawn(run_variables(context, files), guard)
        except (OSError, ValueError) as error:
            files.close()
            if not isinstance(error, OSError) or error.errno not in _SHORTAGES:
                raise _not_started(error) from None
            if not has_waited:
                log.warning("%s is waiting to start its command: %s", context.run_id, error)
        has_waited = True
        context.sleep(_SHORTAGE_WAIT_SECONDS)


def _not_started(error: Exception) -> TaskFailed:
    return TaskFailed(f"the command could not be started: {error}")
