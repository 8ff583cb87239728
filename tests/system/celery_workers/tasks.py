"""A Celery app that knows nothing of Dueline."""

import os
import time
from pathlib import Path

from celery import Celery

app = Celery("shop", broker=os.environ["TEST_BROKER"], backend=os.environ.get("TEST_BACKEND"))
app.conf.task_track_started = True


@app.task(name="shop.add", ignore_result=True)
def add(one, other, scale=1):
    return {"sum": (one + other) * scale}


@app.task(name="shop.fail")
def fail():
    raise ValueError("out of stock")


@app.task(name="shop.third_time_lucky", bind=True)
def third_time_lucky(self):
    if self.request.retries < 2:
        raise self.retry(exc=OSError("not yet"), countdown=0)
    return self.request.retries


@app.task(name="shop.retry_at", bind=True)
def retry_at(self, instant):
    if not self.request.retries:
        raise self.retry(countdown=max(0, instant - time.time()))
    return time.time()


@app.task(name="shop.wait")
def wait(folder):
    """Shows that it has begun and how it has ended, and runs until it is let go."""
    (Path(folder) / "began").touch()
    try:
        while not (Path(folder) / "go").exists():
            time.sleep(0.02)
    finally:
        (Path(folder) / "ended").touch()


@app.task(name="shop.step", bind=True)
def step(self):
    given = self.request.dueline
    return f"{given['step']} had {given['results']['python']}"


@app.task(name="shop.missing", bind=True)
def missing(self):
    return [each["schedule"] for each in self.request.dueline["missing_upstream"]]
