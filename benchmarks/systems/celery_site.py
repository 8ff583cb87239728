# mypy: disable-error-code="import-not-found"
"""A Celery installation: Redis, a virtual host, and the programs that run on them. Nothing is made safer."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from celery import Celery
from harness.processes import LOOPBACK, free_port, is_listening, running
from redbeat.schedulers import get_redis
from suite.lab import Lab

SETTINGS, JOURNAL, READY = "settings.json", "journal", "ready"


class Site(NamedTuple):
    app: Celery
    broker_url: str
    directory: Path

    def program(self, name: str, is_ready: Callable[[], bool]) -> contextlib.AbstractContextManager[int]:
        command = [sys.executable, "-m", "celery", "--app", "systems.celery_app", name]
        variables = {"PYTHONPATH": str(Path(__file__).parents[1])}
        return running(command, self.directory / f"{name}.log", is_ready, variables)

    def worker(self) -> contextlib.AbstractContextManager[int]:
        return self.program("worker", (self.directory / READY).exists)


@contextlib.contextmanager
def celery_site(lab: Lab, keeps_results: bool = False) -> Iterator[Site]:
    port = free_port()
    redis, redis_url = ["redis-server", "--bind", LOOPBACK, "--port", str(port)], f"redis://{LOOPBACK}:{port}"
    with (
        lab.directory() as directory,
        lab.virtual_host() as url,
        running(redis, directory / "redis.log", lambda: is_listening(port)),
    ):
        settings = {
            "broker_url": url,
            "result_backend": redis_url if keeps_results else None,
            # Its manual advises a large one for short tasks.
            "worker_prefetch_multiplier": 64,
            "beat_scheduler": "redbeat.RedBeatScheduler",
            "redbeat_redis_url": redis_url,
            # By default it may sleep for five minutes before it sees a new entry.
            "beat_max_loop_interval": 1,
            # A burst is one tick, and beat exits if its lock expires during one.
            "redbeat_lock_timeout": 3_600,
        }
        (directory / SETTINGS).write_text(json.dumps(settings))
        (directory / JOURNAL).touch()
        with Celery(set_as_current=False, **settings) as app:
            lab.versions["Redis"] = get_redis(app).info()["redis_version"]
            yield Site(app, url, directory)
