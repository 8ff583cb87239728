"""How the way that a task ends becomes its run's outcome. No broker is needed."""

import asyncio
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest

from dueline.sdk import Cancelled, TaskFailed, Worker
from dueline.sdk.testing import TaskOutcome, run_task, run_task_async


def raising(error):
    def task(ctx):
        raise error

    return task


def test_a_task_gets_its_fields_and_gives_its_result_in_wire_form():
    def report(ctx):
        ctx.report_progress(1)
        ctx.report_progress({"of": 2})
        return (ctx.run_id, ctx.input, ctx.actual_time.date())

    outcome = run_task(report, input=(1, date(2030, 1, 1)), nominal_time=datetime(2030, 1, 2, tzinfo=UTC))

    result = ["default/report@2030-01-02T00:00:00Z", [1, "2030-01-01"], "2030-01-02"]
    assert outcome == TaskOutcome("succeeded", result, None, True, [1, {"of": 2}])


def test_an_async_task_is_awaited_even_behind_a_plain_wrapper():
    async def double(ctx):
        await asyncio.sleep(0)
        return ctx.last_result * 2

    assert run_task(double, last_result=4).result == 8
    assert run_task(lambda ctx: double(ctx), last_result=5).result == 10


def test_the_async_helper_runs_a_task_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def task(ctx):
            return asyncio.get_running_loop() is loop

        return await run_task_async(task)

    assert asyncio.run(main()).result is True


def test_an_exception_is_reported_with_its_headline_first_and_the_tasks_frames():
    outcome = run_task(raising(KeyError("region")))

    assert (outcome.status, outcome.retryable) == ("failed", True)
    assert outcome.error.startswith("KeyError: 'region'\n\nTraceback")
    assert "raise error" in outcome.error
    assert "execution.py" not in outcome.error


@pytest.mark.parametrize(
    ("error", "beginning"),
    [
        (SystemExit(3), "SystemExit: 3"),
        (asyncio.CancelledError(), "asyncio.exceptions.CancelledError"),
        (ValueError("x" * 100_000), "ValueError: xxx"),
        (ValueError("half \udc80 a pair"), "ValueError: half \\udc80 a pair"),
    ],
)
def test_whatever_is_raised_fails_the_run_with_text_that_can_be_sent(error, beginning):
    outcome = run_task(raising(error))

    assert outcome.status == "failed"
    assert outcome.error.startswith(beginning)
    assert len(outcome.error.encode()) <= 8192


def test_a_task_can_fail_without_a_retry():
    outcome = run_task(raising(TaskFailed("no such customer", retry=False, result={"checked": 3})))

    assert outcome == TaskOutcome("failed", {"checked": 3}, "no such customer", False, [])


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({1, 2}, "result: holds a set, which neither JSON nor msgpack can carry"),
        ({1: 2}, "result: the keys of a map must be text, got 1"),
        ("x" * 300_000, "result: 300,005 bytes is over the limit of 256 KiB"),
    ],
    ids=["set", "key", "large"],
)
def test_a_result_that_cannot_be_sent_fails_the_run_for_good(result, error):
    assert run_task(lambda ctx: result) == TaskOutcome("failed", None, error, False, [])


def test_progress_over_its_limit_is_refused_where_it_is_reported():
    outcome = run_task(lambda ctx: ctx.report_progress("x" * 5000))

    assert outcome.error.startswith("ValueError: progress: 5,003 bytes is over the limit of 4 KiB")


def test_cancelling_ends_a_sleep_and_passes_through_except_exception():
    def task(ctx):
        try:
            ctx.sleep(600)
        except Exception:
            return "swallowed"

    assert run_task(task, cancel_after_seconds=0.01) == TaskOutcome("cancelled", None, None, True, [])


def test_an_async_task_is_interrupted_and_may_clean_up():
    async def task(ctx):
        try:
            await asyncio.sleep(600)
        finally:
            await asyncio.sleep(0)
            ctx.report_progress(ctx.stop_request)

    outcome = run_task(task, cancel_after_seconds=0)

    assert (outcome.status, outcome.progress) == ("cancelled", ["cancel"])


@pytest.mark.parametrize(
    ("task", "status", "result"),
    [
        (lambda ctx: "finished anyway", "succeeded", "finished anyway"),
        (raising(OSError("interrupted")), "cancelled", None),
        (raising(Cancelled(result="half")), "cancelled", "half"),
    ],
)
def test_after_a_stop_request_only_returning_is_a_success(task, status, result):
    outcome = run_task(task, cancel_after_seconds=0)

    assert (outcome.status, outcome.result) == (status, result)


def test_the_decorator_names_a_task_and_refuses_mistakes():
    worker = Worker()

    @worker.task
    def plain(ctx): ...

    @worker.task("other-name")
    async def named(ctx): ...

    assert worker.tasks == {"plain": plain, "other-name": named}
    with pytest.raises(ValueError, match='"plain" is registered already'):
        worker.task("plain")(named)
    with pytest.raises(TypeError, match="must take one argument"):
        worker.task("bare")(lambda: None)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({}, "set DUELINE_BROKER"),
        ({"broker": "http://127.0.0.1"}, "must begin with amqp://"),
        ({"concurrency": 0}, "concurrency: expected at least 1"),
        ({"queues": ["a b"]}, "queue: expected"),
    ],
)
def test_wrong_settings_are_refused_before_connecting(settings, error, monkeypatch):
    monkeypatch.delenv("DUELINE_BROKER", raising=False)
    worker = Worker(**settings)
    worker.task("job")(lambda ctx: None)

    with pytest.raises(ValueError, match=error):
        asyncio.run(worker.serve())


def test_importing_the_sdk_leaves_logging_alone():
    check = (
        "import logging, structlog, dueline.sdk;"
        "assert not logging.root.handlers and not structlog.is_configured()"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
