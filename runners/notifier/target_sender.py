"""Sends pages to one target, at that target's own pace."""

import asyncio
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import structlog

from ...rules.backoff import doubled
from ...rules.paging.pages import Page
from ...sdk.loops import wait_to_wake
from ..outside_http import Undelivered, safe_cause
from .backlog import Backlog, WaitingPage
from .targets import Target

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 30.0

log = structlog.get_logger()


class TargetSender:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.backlog = Backlog()
        self._wake = asyncio.Event()
        self._failures_in_a_row = 0
        self.delivered_count = self.failed_count = 0

    def add(self, number: int, page: Page) -> None:
        if self._target.keeps_incidents or not page.is_quiet:
            self.backlog.add(number, page)
            self._wake.set()

    async def run(self, on_delivery: Callable[[], None]) -> None:
        """Sends pages until it is cancelled, and calls `on_delivery` whenever one has left the backlog."""
        # A thread of its own, so that targets that hang cannot use up a shared pool.
        thread = ThreadPoolExecutor(1)
        try:
            while True:
                if (waiting := self.backlog.take()) is None:
                    await wait_to_wake(self._wake, None)
                elif await self._try(waiting, thread):
                    self.backlog.remove(waiting)
                    on_delivery()
        finally:
            thread.shutdown(wait=False)

    async def _try(self, waiting: WaitingPage, thread: ThreadPoolExecutor) -> bool:
        """Says whether the page is done with. If it is not, it has been put back, and the pause is over."""
        place = {"target": self._target.label, "alarm": waiting.page.title}
        try:
            await asyncio.get_running_loop().run_in_executor(thread, self._target.send, waiting.page)
        except Exception as error:
            failure = error if isinstance(error, Undelivered) else Undelivered(safe_cause(error))
        else:
            log.info("alarm_delivered", **place)
            self._failures_in_a_row = 0
            self.delivered_count += 1
            return True
        self.failed_count += 1
        if failure.is_bad_content and self.backlog.blocks_newer_problem(waiting):
            log.error("alarm_superseded", **place, cause=str(failure), body=waiting.page.body)
            return True
        log.warning("alarm_not_delivered", **place, cause=str(failure), waiting=len(self.backlog))
        self.backlog.put_back(waiting, is_refused=failure.is_bad_content)
        await self._pause(failure)
        return False

    async def _pause(self, failure: Undelivered) -> None:
        seconds = doubled(_FIRST_PAUSE_SECONDS, self._failures_in_a_row, _LONGEST_PAUSE_SECONDS)
        seconds *= random.uniform(0.5, 1.0)
        self._failures_in_a_row += 1
        if not failure.is_bad_content:
            await asyncio.sleep(max(seconds, failure.wait_seconds))
        elif not self.backlog.has_untried_next():
            # The target is up, so a new page need not wait.
            self._wake.clear()
            await wait_to_wake(self._wake, seconds)
