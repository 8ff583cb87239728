"""A world with a job, its worker, a healthy neighbour, and the notifier's deciding part."""

import heapq
import itertools
import math
from typing import NamedTuple

import msgspec

from dueline.broker import topology
from dueline.rules.paging.paging import Paging
from dueline.rules.paging.reading import read_notice
from tests.queries.diagnosis.helpers import doctor, why
from tests.support.world import World
from tests.support.world_clock import DAY, HOUR, MINUTE, ORIGIN
from tests.support.world_command_line import IN_THE_PAST

# Every suggested command has to quote this, and to keep it from being read as an option.
NAMESPACE, NAME = "billing", "-it's $(the) job"
NEIGHBOUR = "neighbour"

_LEAST_STEP_SECONDS = 0.25
# The generator sends a due time this long ahead, at most.
_LEAD_SECONDS = 10


class Pace(NamedTuple):
    """How often the job runs, and the lengths of time that go with that, in seconds."""

    name: str
    period: int
    takes: float  # a healthy run
    limit: int  # a deadline, a `timeout` or a catchup window
    silence: int  # `heartbeat_timeout`
    outage: int  # how long a fault lasts, from its first due time


EVERY_SECOND = Pace("every second", 1, 0.25, 2, 3, 12)
NIGHTLY = Pace("nightly", DAY, 5 * MINUTE, 20 * MINUTE, 3 * HOUR, 6 * HOUR)


class Job(NamedTuple):
    """What the next runs will do."""

    takes: float
    status: str = "succeeded"
    error: str | None = None
    step: str | None = None
    is_silent: bool = False  # its worker dies as soon as it has begun
    mends_on_try: int | None = None


class Installation(World):
    def __init__(self, folder, pace, definition):
        super().__init__(folder, shard_count=1, start=IN_THE_PAST)
        self.pace, self.job = pace, Job(pace.takes)
        self.store.leases.renew(self.node.name, 10_000 * DAY)
        # "working" takes starts, "busy" is subscribed and takes none, and "gone" is neither.
        self.worker = "working"
        self.pages = []
        self._paging, self._notices_read, self._controls_read = Paging(), 0, 0
        self._timers, self._order, self._running = [], itertools.count(), {}
        self._activity_time = self.now
        self.definition = {"every": pace.period, "heartbeat_timeout": pace.silence, **definition}
        if self.definition.get("protocol") in ("send", "watch"):
            del self.definition["heartbeat_timeout"]
        self.edit()
        self.put(NEIGHBOUR, NAMESPACE, every=max(pace.period, 5), queue="other", remaining_actions=12)
        if self.definition.get("protocol") == "watch":
            self._later(pace.period, self._run_elsewhere)

    # What an operator does and sees.

    def edit(self, **changes):
        self.put(NAME, NAMESPACE, **self.definition | changes)

    def order(self, kind, **fields):
        return self.command(kind, NAME, namespace=NAMESPACE, **fields)

    def diagnosis(self):
        return doctor(self, namespace="*")

    def explanation(self, nominal_time):
        return why(self, int(nominal_time), NAME, namespace=NAMESPACE)

    def open_incidents(self):
        last_actions = {page.incident: page.action for page in self.pages}
        return {incident for incident, action in last_actions.items() if action != "close"}

    def outwait_flapping(self):
        """Lets the notifier's clock alone run on, since it holds back the all-clear of what has flapped."""
        self.pages += (page for _, page in self._paging.due(self.clock.now + 6 * MINUTE))

    # Time.

    def live_until(self, end):
        """Lets time pass, in steps that grow while nothing happens, so that a night costs a few dozen."""
        self._activity_time = self.now
        while self.now < end:
            step = max(_LEAST_STEP_SECONDS, self.now - self._activity_time)
            timer_time = self._timers[0][0] if self._timers else math.inf
            target = min(end, self.now + step, timer_time, *self._stops())
            self.advance_to(target, stride=0 if step <= _LEAST_STEP_SECONDS else step)
            while self._timers and self._timers[0][0] <= self.now:
                heapq.heappop(self._timers)[2]()
            self._work()
            self._page()

    def _stops(self):
        """Yields the coming due times, deadlines and limits, with the moments around them that matter."""
        deadline = (self.store.deadlines.first_wake_time(0) or math.inf) - ORIGIN
        limit = self.now - self.now % self.pace.period + self.pace.limit
        verdicts = (deadline, deadline + _LEAD_SECONDS, limit)
        yield from (time for time in verdicts if time > self.now + 0.001)
        for cursor, _ in self.store.schedules.cursors(f"{NAMESPACE}/{name}" for name in (NAME, NEIGHBOUR)):
            due = cursor.next_time - ORIGIN
            yield from (time for time in (due - _LEAD_SECONDS, due - 1, due) if time > self.now)

    def _later(self, seconds, call):
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), call))

    def _page(self):
        notices, now = self.broker.queues[topology.NOTICES].history, self.clock.now
        for notice in notices[self._notices_read :]:
            self.pages += (
                page for _, page in self._paging.take(read_notice(msgspec.json.decode(notice.body)), now)
            )
        self._notices_read = len(notices)
        self.pages += (page for _, page in self._paging.due(now))

    # The workers.

    def _work(self):
        self.node.consumers[topology.work_queue("other")] = 1
        self.node.consumers[topology.work_queue("default")] = int(self.worker != "gone")
        for start in self.take_starts("other"):
            self.complete(start, start_time=self.now)
        for control in self.controls()[self._controls_read :]:
            self._controls_read += 1
            if control.type != "probe" and (start := self._running.get(control.run_id)):
                self._end(start, self.job._replace(status="cancelled", error=None))
        while self.worker == "working" and (starts := self.take_starts()):
            for start in starts:
                self._begin(start, self.job)

    def _begin(self, start, job):
        self._activity_time = self.now
        if self.definition.get("protocol") == "send":
            return
        if not self.definition.get("claims"):
            self.event("started", start, time=self.now)
        elif not self.claim(start):
            return
        if job.step:
            self.event("step", start, step=job.step, status="started")
        if job.is_silent:
            return
        if job.mends_on_try == start.try_number:
            job = job._replace(status="succeeded", error=None)
        self._running[start.run_id] = start
        self._later(job.takes, lambda: self._end(start, job))
        self._later(self.pace.silence / 3, lambda: self._beat(start))

    def _beat(self, start):
        if self._running.get(start.run_id) is start:
            self.heartbeat(start, time=self.now)
            self._later(self.pace.silence / 3, lambda: self._beat(start))

    def _end(self, start, job):
        if self._running.get(start.run_id) is start:
            del self._running[start.run_id]
            self._activity_time = self.now
            if job.step:
                status = "succeeded" if job.status == "succeeded" else "failed"
                self.event("step", start, step=job.step, status=status)
            self.complete(start, job.status, time=self.now, error=job.error)

    def _run_elsewhere(self):
        """What cron and `dueline ping` do for a watched job."""
        self._later(self.pace.period, self._run_elsewhere)
        job, about = self.job, {"namespace": NAMESPACE, "schedule": NAME}
        if self.worker == "working":
            self.report({"type": "started", **about})
            ending = {"type": "completed", "status": job.status, "error": job.error, **about}
            self._later(job.takes, lambda: self.report(ending))
