"""Runs a command in this process's place: with its files, its signals and its exit status."""

import errno
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...messages.errors import quoted
from ..exit_status import described_exit, shell_status
from .output_relay import OutputRelay

_NOT_RUNNABLE, _NOT_FOUND = 126, 127
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
# After a signal, a reader of the output that has stalled is waited for only this long.
_STOPPING_SECONDS = 1.0


class Ending(NamedTuple):
    status: int
    error: str | None
    time: float


class WrappedCommand:
    """A command in this process's group, so that it keeps the terminal and gets the group's SIGKILL."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], *, copies_output: bool = False
    ) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        self.failure: Ending | None = None  # set if it could not be started
        self.relay: OutputRelay | None = None
        self.output_problem: str | None = None
        self._is_stopping = False
        # A signal may land on any thread, but only this one runs the handlers, so each must wake it.
        self._signalled, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        if copies_output:
            # After that pipe, which has taken the number of any standard stream that is closed.
            try:
                self.relay = OutputRelay()
            except OSError as error:
                self.output_problem = f"output is not being kept: {error}"
        for number in _PASSED_ON:
            # What is ignored, as under nohup, must stay ignored for the command.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._pass_on)
        # This one ends the wait. Were it ignored, the kernel would also discard the exit status.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.start_time = time.time()
        try:
            self._process = _spawn(command, environment, self.relay.job_ends if self.relay else {})
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError) or not command[0]
            cause = "command not found" if is_missing else error.strerror
            status = _NOT_FOUND if is_missing else _NOT_RUNNABLE
            self.failure = Ending(status, f"{quoted(command[0])}: {cause}", time.time())
            return
        # The command may have been running by then, and have had the keyboard's signals itself. One from
        # the instant before the fork is lost this way, which is safer than one that comes twice.
        for early in self._early_signals:
            self._pass_on(early, None)

    def wait(self) -> Ending:
        """Waits for the command to exit, and for what it wrote to have been passed on."""
        ending = self._wait_for_exit()
        if self.relay is None:
            return ending
        self.relay.note_exit()
        if not self._wait_for_relay(self.relay) or not (error := self.relay.write_error()):
            return ending
        cause, is_data = error
        self.output_problem = f"the command's output could not be written: {cause}"
        # The command never saw the error, and `pg_dump > full-disk` must not pass for a success.
        return Ending(1, self.output_problem, ending.time) if is_data and not ending.status else ending

    def _wait_for_relay(self, relay: OutputRelay) -> bool:
        watcher = select.poll()
        for descriptor in (relay.control, self._signalled):
            watcher.register(descriptor, select.POLLIN)
        while ready := watcher.poll(_STOPPING_SECONDS * 1000 if self._is_stopping else None):
            if relay.control.fileno() in dict(ready):
                return True
            os.read(self._signalled, 1)
        return False

    def _wait_for_exit(self) -> Ending:
        if self._process is None:
            assert self.failure is not None
            return self.failure
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        while (code := self._process.poll()) is None:
            os.read(self._signalled, 1)
        self._is_stopping |= code < 0
        return Ending(shell_status(code), described_exit(code) if code else None, time.time())

    def _pass_on(self, number: int, _: object) -> None:
        """Forwards a signal, unless the terminal has sent it too: a second Ctrl-C often means "quit now"."""
        self._is_stopping = True
        if self._process is None:
            self._early_signals.append(number)
        elif not (number in _FROM_KEYBOARD and _is_in_foreground()):
            self._process.send_signal(number)


def _spawn(
    command: Sequence[str], environment: Mapping[str, str], outputs: Mapping[int, int]
) -> subprocess.Popen[bytes]:
    def start(*arguments: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            arguments, env=environment, stdout=outputs.get(1), stderr=outputs.get(2), close_fds=False
        )

    try:
        return start(*command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # As a shell runs a script that has no #! line.
    script = shutil.which(command[0]) or command[0]
    return start("/bin/sh", script, *command[1:])


def _is_in_foreground() -> bool:
    """Says whether this process's group gets the terminal's signals."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
