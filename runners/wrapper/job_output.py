"""Sends the output of the job that `ping` runs."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

from ...broker.transport import Transport
from ...sdk.client.endpoint import Endpoint
from ...sdk.logs.sender import LogSender
from ...sdk.loops import post
from ..last_output import TAIL_BYTES, last_lines
from .job import Job

_NOT_ALL_SENT = "not all output was sent in time; a longer --wait may help"
# The relay hands the last piece over as soon as the job has ended, so this passes only if it is stuck.
_LAST_PIECE_SECONDS = 1.0


class OutputTail:
    """The end of the job's output, which the report of a failure holds so that its page can quote it."""

    def __init__(self) -> None:
        self.is_read = asyncio.Event()
        self._text = ""

    def add(self, text: str, follows_gap: bool) -> None:
        # More than is needed, to see where the first line begins.
        self._text = (text if follows_gap else self._text + text)[-2 * TAIL_BYTES :]

    async def last_lines(self, wait_seconds: float) -> str:
        """Returns the last lines, and leaves most of `wait_seconds` for the report itself."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.is_read.wait(), min(_LAST_PIECE_SECONDS, wait_seconds / 3))
        return last_lines(self._text, TAIL_BYTES) if self.is_read.is_set() else ""


async def send_output(
    job: Job,
    tail: OutputTail,
    transport: Transport | Endpoint,
    address: Callable[[], dict[str, object]],
    wait_seconds: float,
) -> None:
    """Sends until the job has ended, and for `wait_seconds` more. Records in `job` what is missing."""
    if (relay := job.relay) is None:
        return
    loop = asyncio.get_running_loop()

    def note_problem(text: str) -> None:
        job.is_output_refused, job.output_problem = sender.is_refused, text

    async with LogSender(transport, note_problem) as sender:
        log = sender.open()

        def read() -> None:
            for skipped, text in relay.read_copy():
                log.address = {**address(), "start_time": job.start_time}  # the run's id, once it is known
                tail.add(text, follows_gap=skipped > 0)
                if skipped:
                    log.skip(skipped)
                if text:
                    job.output_problem = job.output_problem or _NOT_ALL_SENT
                    log.write(text)
            log.end()
            post(loop, tail.is_read.set)

        # Not asyncio's own threads, which it would wait for after a refusal of the whole report.
        threading.Thread(target=read, daemon=True).start()
        await tail.is_read.wait()
        if await sender.flush(wait_seconds) and not sender.is_refused:
            job.output_problem = None
