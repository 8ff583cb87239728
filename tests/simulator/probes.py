"""Counts how often a seed takes those paths of the product that leave no mark in the store."""

import contextlib
from collections.abc import Iterator
from unittest import mock

from structlog.testing import capture_logs

from dueline.actors import callback, put_off_events
from dueline.actors.invoker import cache, shard
from dueline.actors.invoker.bulk_work import HeldMessages
from dueline.actors.invoker.put_off_confirms import PutOffConfirms
from dueline.actors.put_off_events import PutOffEvents
from dueline.rules.runs.effects import Prefetched
from dueline.rules.runs.transition import transition
from tests.simulator.stage import BrokenPromise, Stage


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

    real_use_prepared, real_claims = shard.use_prepared, callback._Claims

    def use_prepared(prepared, schedule, inputs, context):
        if result := real_use_prepared(prepared, schedule, inputs, context):
            stage.reached["a prepared transition is used"] += 1
            if result != transition(schedule, inputs, Prefetched(), context):
                raise BrokenPromise("preparing a transition changes nothing", schedule.record.key)
        return result

    def counting_true(owner, method, what):
        real = getattr(owner, method)

        def counted(*given):
            if is_true := real(*given):
                stage.reached[what] += 1
            return is_true

        return mock.patch.object(owner, method, counted)

    with (
        mock.patch.object(shard, "use_prepared", use_prepared),
        # Each report has a name of its own as its worker's, so here they all count as one worker's.
        mock.patch.object(put_off_events, "_worker_of", lambda _: None),
        mock.patch.object(callback, "_Claims", lambda time, _, events: real_claims(time, None, events)),
        counting_true(PutOffEvents, "put_off", "a completion is put off"),
        counting_true(PutOffConfirms, "_put_off", "a confirm is put off"),
        mock.patch.object(cache, "without_tail", without_tail),
        mock.patch.object(HeldMessages, "release", release),
        capture_logs() as lines,
    ):
        yield
    stage.reached.update(f"log: {line['event']}" for line in lines)
