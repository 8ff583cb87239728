# mypy: disable-error-code="import-not-found, untyped-decorator"
"""Prefect's flows. Only `prefect_server.py` imports them, once it has switched the telemetry off."""

import time
from typing import Any

from prefect import flow, task


@task
def step(steps_before: int) -> tuple[int, float]:
    return steps_before + 1, time.time()


@flow
def chain(length: int) -> Any:
    outcome = 0, 0.0
    for _ in range(length):
        outcome = step(outcome[0])
    return outcome


@flow
def fan_out(size: int) -> Any:
    return step(sum(steps for steps, _ in step.map([0] * (size - 1)).result()))
