"""Runs the command of `ping` or `step`, and reports on it from a thread that may be abandoned.

The command starts before the code that reports is imported, since that import is slow.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...messages.scalars import printable
from .job import RUN_ID_FILE_VARIABLE, RUN_VARIABLE_PREFIX, Job
from .wrapped_command import Ending, WrappedCommand

if TYPE_CHECKING:
    from ...broker.transport import Transport
    from ...sdk.client.endpoint import Endpoint


class Reporter(NamedTuple):
    transport: "Callable[[], Transport | Endpoint]"  # called on the thread
    wait_seconds: float

    def ping(
        self,
        namespace: str,
        name: str,
        command: Sequence[str] | None,
        variables: Mapping[str, str | None],
        beat_seconds: float,
        sends_logs: bool,
        run_id: str | None = None,
    ) -> Job:
        """Runs the command with `variables` as a run of a watch schedule. With none, reports a success.

        `run_id` is given if the start has been reported already.
        """
        with _run_id_file() as id_file:

            def report(job: Job) -> None:
                from .job_reports import report_run

                job.run_id = run_id
                report_run(job, self.transport, namespace, name, beat_seconds, self.wait_seconds, id_file)

            # This process may itself be inside some run, whose variables are not the command's.
            inherited = {k: v for k, v in os.environ.items() if not k.startswith(RUN_VARIABLE_PREFIX)}
            run = {"DUELINE_RUN_NAMESPACE": namespace, "DUELINE_RUN_SCHEDULE": name}
            merged = {**inherited, **variables, **run, RUN_ID_FILE_VARIABLE: id_file}
            environment = {key: str(value) for key, value in merged.items() if value is not None}
            wrapped = WrappedCommand(command, environment, copies_output=sends_logs) if command else None
            return self._run(wrapped, report)

    def step(self, name: str, command: Sequence[str]) -> Job:
        """Runs the command as a step of the run that the environment names."""

        def report(job: Job) -> None:
            from .job_reports import report_step

            report_step(job, self.transport, name)

        return self._run(WrappedCommand(command, os.environ), report)

    def _run(self, command: WrappedCommand | None, report: Callable[[Job], None]) -> Job:
        """Calls `report` on a thread, waits for the command, and gives the thread `wait_seconds` more."""
        job = Job(command.start_time, command.relay) if command else Job(None)
        if command and command.failure:
            say(command.failure.error or "")

        def report_whatever_happens() -> None:
            try:
                report(job)
            except Exception as error:
                job.problem = f"the reporter failed with {type(error).__name__}"  # its text may hold the URL

        thread = threading.Thread(target=report_whatever_happens, daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            job.problem = str(error)
        job.ended.set_running_or_notify_cancel()  # a reporter that gives up must not cancel it
        job.ended.set_result(command.wait() if command else Ending(0, None, time.time()))
        if command and command.output_problem:
            say(f"warning: {command.output_problem}")
        if thread.is_alive():
            thread.join(self.wait_seconds)
        if job.relay:
            job.relay.reap()
        return job


@contextmanager
def _run_id_file() -> Iterator[Path | None]:
    """Yields an empty temporary file for the run's id, or None if none can be made."""
    try:
        descriptor, path = tempfile.mkstemp(prefix="dueline-run-id-")
    except OSError:
        yield None
        return
    os.close(descriptor)
    try:
        yield Path(path)
    finally:
        with suppress(OSError):
            os.unlink(path)


def say(text: str) -> None:
    """Prints a line on standard error, unless that is closed or full."""
    if sys.stderr:
        with suppress(OSError, ValueError):
            print(f"dueline: {printable(text)}", file=sys.stderr, flush=True)
