# mypy: disable-error-code="import-not-found, untyped-decorator"
"""The application that `celery worker` and `celery beat` load, in the folder that holds its settings."""

import json
import time
from pathlib import Path

from celery import Celery, signals
from harness.journal import Journal

from .celery_site import JOURNAL, READY, SETTINGS

app = Celery(**json.loads(Path(SETTINGS).read_text()))
_journal = Journal(Path(JOURNAL))


@signals.worker_ready.connect
def _announce(**_: object) -> None:
    Path(READY).touch()


@app.task(name="job")
def job(name: str) -> None:
    _journal.record(name)


@app.task(name="step")
def step(steps_before: int) -> int:
    return steps_before + 1


@app.task(name="last")
def last(before: int | list[int]) -> tuple[int, float]:
    return (before if isinstance(before, int) else sum(before)) + 1, time.time()
