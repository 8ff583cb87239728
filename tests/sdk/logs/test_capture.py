"""What a task's `logging` puts in its log, and what it leaves alone."""

import asyncio
import contextvars
import logging
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dueline.sdk.testing import run_task, run_task_async

log = logging.getLogger("shop.orders")


@pytest.fixture(autouse=True)
def _default_level(caplog):
    caplog.set_level("WARNING")
    caplog.handler.setLevel("NOTSET")


def messages(outcome):
    return [line.partition(": ")[2] for line in outcome.logs.splitlines()]


def test_a_line_has_the_time_the_level_and_the_logger_and_a_traceback_ends_the_log():
    def task(ctx):
        log.warning("%d rows", 3)
        raise KeyError("region")

    first, second, *_, last = run_task(task).logs.splitlines()

    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z WARNING shop.orders: 3 rows", first)
    assert (second, last) == ("Traceback (most recent call last):", "KeyError: 'region'")


def test_own_info_is_kept_without_reaching_handlers_and_set_levels_count(caplog):
    for name, level in {"shop.quiet": "WARNING", "shop.loud": "DEBUG"}.items():
        logging.getLogger(name).setLevel(level)

    def task(ctx):
        log.debug("dropped")
        log.info("own", extra={"name": "reserved"})
        logging.getLogger("pytest").info("an installed library's")
        logging.getLogger("pytest").warning("library")
        logging.getLogger("shop.quiet.part").info("dropped")
        logging.getLogger("shop.loud").debug("loud")

    assert messages(run_task(task)) == ["own", "library", "loud"]
    assert caplog.messages == ["library", "loud"]
    assert not log.isEnabledFor(logging.INFO)


def test_filters_apply_and_a_logger_that_does_not_propagate_is_kept():
    private, handler = logging.getLogger("shop.private"), logging.Handler()
    handler.emit = lambda record: None
    handler.addFilter(lambda record: setattr(record, "msg", record.msg.replace("s3cret", "***")))
    private.propagate, private.handlers, private.filters = (
        False,
        [handler],
        [lambda record: record.msg != "no"],
    )

    def task(ctx):
        private.warning("no")
        private.warning("key s3cret")

    assert messages(run_task(task)) == ["key ***"]


def test_a_message_that_cannot_be_formatted_does_not_fail_the_task():
    outcome = run_task(lambda ctx: log.info("%d rows", "many"))

    assert outcome.status == "succeeded"
    assert "test_capture.py" in outcome.logs


def test_tries_that_run_side_by_side_do_not_mix():
    threads, coroutines = threading.Barrier(2), asyncio.Barrier(2)

    def plain(ctx):
        threads.wait()
        log.info(ctx.input)
        threads.wait()
        with ThreadPoolExecutor() as pool:
            pool.submit(log.warning, "nobody's")
            pool.submit(contextvars.copy_context().run, log.info, ctx.input)

    async def concurrent(ctx):
        await coroutines.wait()
        log.info(ctx.input)
        await coroutines.wait()
        await asyncio.create_task(asyncio.to_thread(log.info, ctx.input))

    async def main():
        tasks = {"a": plain, "b": plain, "c": concurrent, "d": lambda ctx: concurrent(ctx)}
        return await asyncio.gather(*(run_task_async(task, input=name) for name, task in tasks.items()))

    assert [messages(outcome) for outcome in asyncio.run(main())] == [[name, name] for name in "abcd"]


UNCONFIGURED = """
import logging, logging.config
from dueline.sdk.testing import run_task

def task(ctx):
    logging.getLogger("a").warning("fallback")
    logging.basicConfig(format="%(funcName)s %(message)s")
    logging.warning("configured")
    logging.info("only kept")
    logging.config.dictConfig({"version": 1, "root": {"handlers": []}})
    logging.getLogger("b").warning("again")

print(run_task(task).logs.count("\\n"))
"""


def test_a_program_can_still_configure_logging_or_leave_it_unconfigured():
    done = subprocess.run([sys.executable, "-c", UNCONFIGURED], capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("4\n", "fallback\ntask configured\nagain\n")
