"""The SDK's worker, in a process of its own. A run arrives when its function begins, after its claim."""

import functools
import time

from harness.arrivals import Receiver, Recorder
from harness.remote import in_background

from dueline.sdk import Context, Worker

TASK = "job"
ASYNC_SLOTS = 500


class SdkWorker(Receiver[Recorder]):
    """A plain function on the worker's defaults, or else a coroutine with many slots."""

    def __init__(self, broker_url: str, is_async: bool = False) -> None:
        super().__init__(functools.partial(_Tasks, broker_url, is_async))


class _Tasks(Recorder):
    def __init__(self, broker_url: str, is_async: bool) -> None:
        super().__init__()
        worker = Worker(broker_url, concurrency=ASYNC_SLOTS) if is_async else Worker(broker_url)
        worker.task(TASK)(self._async_job if is_async else self._job)
        in_background(worker.run)

    def _job(self, run: Context) -> int:
        self.record(run.run_id, run.schedule, run.actual_time.timestamp(), time.time(), run.manual)
        return 1

    async def _async_job(self, run: Context) -> int:
        return self._job(run)
