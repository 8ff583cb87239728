"""Sends the output of the job that `ping` runs."""

import asyncio
import threading
from collections.abc import Callable

from ...broker.transport import Transport
from ...sdk.client.endpoint import Endpoint
from ...sdk.logs.sender import LogSender
from ...sdk.loops import post
from .job import Job

_NOT_ALL_SENT = "not all output was sent in time; a longer --wait may help"


async def send_output(
    job: Job, transport: Transport | Endpoint, address: Callable[[], dict[str, object]], wait_seconds: float
) -> None:
    """Sends until the job has ended, and for `wait_seconds` more. Records in `job` what is missing."""
    if (relay := job.relay) is None:
        return
    loop, is_read = asyncio.get_running_loop(), asyncio.Event()

    def note_problem(text: str) -> None:
        job.is_output_refused, job.output_problem = sender.is_refused, text

    async with LogSender(transport, note_problem) as sender:
        log = sender.open()

        def read() -> None:
            for skipped, text in relay.read_copy():
                log.address = {**address(), "start_time": job.start_time}  # the run's id, once it is known
                if skipped:
                    log.skip(skipped)
                if text:
                    job.output_problem = job.output_problem or _NOT_ALL_SENT
                    log.write(text)
            log.end()
            post(loop, is_read.set)

        # Not asyncio's own threads, which it would wait for after a refusal of the whole report.
        threading.Thread(target=read, daemon=True).start()
        await is_read.wait()
        if await sender.flush(wait_seconds) and not sender.is_refused:
            job.output_problem = None
