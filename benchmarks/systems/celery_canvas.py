# mypy: disable-error-code="import-not-found"
"""Celery's chain and chord, with Redis for the results."""

import contextlib
import functools
from collections.abc import Iterator

from celery import Celery, chain, chord
from harness.remote import Remote
from suite.lab import Lab

from .base import Engine, Outcome, remote_engine
from .celery_site import celery_site


@contextlib.contextmanager
def start(lab: Lab) -> Iterator[Engine]:
    with celery_site(lab, keeps_results=True) as site, site.worker():
        make = functools.partial(_Caller, site.broker_url, site.app.conf.result_backend)
        with Remote(make) as caller:
            yield remote_engine(caller, _Caller.chain, _Caller.fan_out)


class _Caller:
    def __init__(self, broker_url: str, results_url: str) -> None:
        self._task = Celery(broker=broker_url, backend=results_url).signature

    def chain(self, length: int) -> Outcome:
        steps = (self._task("step") for _ in range(length - 1))
        return Outcome(*chain(*steps, self._task("last")).delay(0).get())

    def fan_out(self, size: int) -> Outcome:
        branches = [self._task("step", [0]) for _ in range(size - 1)]
        return Outcome(*chord(branches, self._task("last")).delay().get())
