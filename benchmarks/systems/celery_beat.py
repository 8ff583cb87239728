# mypy: disable-error-code="import-not-found"
"""`celery beat` with RedBeat. Redis, the queue and the publishing are as they come: nothing is made safer."""

import contextlib
import sys
from collections.abc import Iterator

from celery import Celery
from harness.consumer import Consumer
from harness.processes import LOOPBACK, free_port, is_listening, running
from redbeat import RedBeatSchedulerEntry
from redbeat.schedulers import ensure_conf, get_redis
from redbeat.schedules import rrule
from suite.lab import Lab
from suite.plan import DAY_SECONDS, Plan

from .base import Running

_QUEUE = "celery"
# Its intervals count from the last run, and drift. Rules keep to the clock.
_FREQUENCIES = {1: "SECONDLY", DAY_SECONDS: "DAILY"}


@contextlib.contextmanager
def start(lab: Lab, has_worker: bool) -> Iterator[Running]:
    with contextlib.ExitStack() as stack:
        directory, url = stack.enter_context(lab.directory()), stack.enter_context(lab.virtual_host())
        port = free_port()
        redis = ["redis-server", "--bind", LOOPBACK, "--port", str(port)]
        stack.enter_context(running(redis, directory / "redis.log", lambda: is_listening(port)))

        settings = {
            "broker_url": url,
            "beat_scheduler": "redbeat.RedBeatScheduler",
            "redbeat_redis_url": f"redis://{LOOPBACK}:{port}",
            # By default it may sleep for five minutes before it sees a new entry.
            "beat_max_loop_interval": 1,
            # A burst is one tick, and beat exits if its lock expires during one.
            "redbeat_lock_timeout": 3_600,
        }
        (directory / "site_app.py").write_text(f"import celery\napp = celery.Celery(**{settings!r})\n")
        app = stack.enter_context(Celery(set_as_current=False, **settings))
        with app.connection_for_write() as connection:
            app.amqp.queues[_QUEUE].bind(connection).declare()
        lock_key, store = ensure_conf(app).lock_key, get_redis(app)
        lab.versions["Redis"] = store.info()["redis_version"]

        beat = [sys.executable, "-m", "celery", "--app", "site_app", "beat"]
        pid = stack.enter_context(running(beat, directory / "beat.log", lambda: bool(store.exists(lock_key))))

        def put(plan: Plan) -> None:
            rule = rrule(_FREQUENCIES[plan.period], dtstart=plan.first_datetime, app=app)
            for name in plan.names:
                RedBeatSchedulerEntry(name, "job", rule, args=[name], app=app).save()

        yield Running(put, stack.enter_context(Consumer(url, _QUEUE, "none", "celery")), pid)
