# mypy: disable-error-code="import-not-found, untyped-decorator"
"""DBOS on PostgreSQL: a workflow that puts each step on a queue, all in one process."""

import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any

from dbos import DBOS
from harness.private_postgres import private_postgres
from harness.remote import Remote
from suite.lab import Lab

from .base import Engine, Outcome, remote_engine

_QUEUE = "steps"
# Its default of a second would be nearly all of a chain's time.
_POLL_SECONDS = 0.01


@contextlib.contextmanager
def start(_lab: Lab) -> Iterator[Engine]:
    with private_postgres() as url, Remote(functools.partial(_Application, url)) as application:
        yield remote_engine(application, _Application.chain, _Application.fan_out)


@DBOS.workflow()
def step(steps_before: int) -> tuple[int, float]:
    return steps_before + 1, time.time()


def _enqueue(steps_before: int) -> Any:
    return DBOS.enqueue_workflow(_QUEUE, step, steps_before)


def _result(handle: Any) -> Outcome:
    return Outcome(*handle.get_result(polling_interval_sec=_POLL_SECONDS))


@DBOS.workflow()
def chain(length: int) -> Outcome:
    outcome = Outcome(0, 0.0)
    for _ in range(length):
        outcome = _result(_enqueue(outcome.steps))
    return outcome


@DBOS.workflow()
def fan_out(size: int) -> Outcome:
    branches = [_enqueue(0) for _ in range(size - 1)]
    return _result(_enqueue(sum(_result(branch).steps for branch in branches)))


class _Application:
    def __init__(self, url: str) -> None:
        # Without a Conductor key or OTLP, it contacts only its database.
        DBOS(
            config={
                "name": "benchmark",
                "system_database_url": url,
                "log_level": "ERROR",
                "enable_otlp": False,
            }
        )
        DBOS.launch()
        DBOS.register_queue(_QUEUE, polling_interval_sec=_POLL_SECONDS)

    def chain(self, length: int) -> Outcome:
        return Outcome(*chain(length))

    def fan_out(self, size: int) -> Outcome:
        return Outcome(*fan_out(size))
