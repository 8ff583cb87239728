"""Counts how often a seed takes those paths of the product that leave no mark in the store."""

import contextlib
from collections.abc import Iterator
from unittest import mock

from structlog.testing import capture_logs

from dueline.actors.invoker import cache
from dueline.actors.invoker.bulk_work import HeldMessages
from tests.simulator.stage import Stage


@contextlib.contextmanager
def watching(stage: Stage) -> Iterator[None]:
    real_without_tail, real_release = cache.without_tail, HeldMessages.release

    def without_tail(schedule):
        kept = real_without_tail(schedule)
        if kept.tail is not None:
            stage.reached["a line's tail stays in the store"] += 1
        return kept

    def release(held_messages, *given):
        released = real_release(held_messages, *given)
        if held_messages._held:
            stage.reached["a message waits for bulk work"] += 1
        return released

    with (
        mock.patch.object(cache, "without_tail", without_tail),
        mock.patch.object(HeldMessages, "release", release),
        capture_logs() as lines,
    ):
        yield
    stage.reached.update(f"log: {line['event']}" for line in lines)
