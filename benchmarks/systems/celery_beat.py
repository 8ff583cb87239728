# mypy: disable-error-code="import-not-found"
"""`celery beat` with RedBeat, sending to a Celery worker or to the bare consumer."""

import contextlib
from collections.abc import Iterator

from harness.arrivals import Arrivals
from harness.consumer import Consumer
from harness.journal import Journal
from redbeat import RedBeatSchedulerEntry
from redbeat.schedulers import ensure_conf, get_redis
from redbeat.schedules import rrule
from suite.lab import Lab
from suite.plan import DAY_SECONDS, Plan

from .base import Running
from .celery_site import JOURNAL, celery_site

_QUEUE = "celery"
# Its intervals count from the last run, and drift. Rules keep to the clock.
_FREQUENCIES = {1: "SECONDLY", DAY_SECONDS: "DAILY"}


@contextlib.contextmanager
def start(lab: Lab, has_worker: bool) -> Iterator[Running]:
    with celery_site(lab) as site, contextlib.ExitStack() as stack:
        app = site.app
        with app.connection_for_write() as connection:
            app.amqp.queues[_QUEUE].bind(connection).declare()
        receiver: Arrivals
        if has_worker:
            stack.enter_context(site.worker())
            receiver = Journal(site.directory / JOURNAL)
        else:
            receiver = stack.enter_context(Consumer(site.broker_url, _QUEUE, "none", "celery"))
        lock_key, store = ensure_conf(app).lock_key, get_redis(app)
        pid = stack.enter_context(site.program("beat", lambda: bool(store.exists(lock_key))))

        def put(plan: Plan) -> None:
            rule = rrule(_FREQUENCIES[plan.period], dtstart=plan.first_datetime, app=app)
            for name in plan.names:
                RedBeatSchedulerEntry(name, "job", rule, args=[name], app=app).save()

        yield Running(put, receiver, pid)
