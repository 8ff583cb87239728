"""Follows what has held a job up, through steps and upstreams, back to the job that is at fault."""

import math
from typing import NamedTuple

from .ancestors import END, Ancestor, Pipeline
from .latest_starts import Job
from .outlooks import MAX_JOBS_A_WALK, Outlooks

# A shorter wait is the ordinary cost of getting a start to its worker.
NOTABLE_WAIT_SECONDS = 1.0


class Link(NamedTuple):
    """A job in a chain of waits, and when the job before it stopped holding it. That may not have come."""

    ancestor: Ancestor
    ready_time: float
    lost_seconds: float


class Roots:
    """Finds chains of waits as they stood at a time. Those that many dependants share are followed once."""

    def __init__(self, outlooks: Outlooks) -> None:
        self.outlooks = outlooks
        self._pipeline: Pipeline = outlooks.pipeline
        self._last_before: dict[Job, Job | None] = {}
        self._links: dict[tuple[Job, float], tuple[Link, Job | None]] = {}

    def chain(self, target: Job, time: float, *, to_the_end: bool = False) -> list[Link]:
        """Returns the jobs from `target` back to its root, each held up by the next. It may be alone.

        With `to_the_end`, nothing is blamed, and the last is the unfinished job that all others wait for.
        """
        links: dict[Job, Link] = {}
        job: Job | None = target
        while job is not None and job not in links and len(links) < MAX_JOBS_A_WALK:
            if (job, time) not in self._links:
                self._links[job, time] = self._link(job, time)
            links[job], job = self._links[job, time]
        chain = [link for link in links.values() if link.ancestor.job.step != END or len(links) == 1]
        if to_the_end:
            return [link for link in chain if link.ancestor.status != "done"] or chain[:1]
        for place in reversed(range(len(chain))):
            if self._is_at_fault(chain[place], target, time):
                return chain[: place + 1]
        losses, passed_on = [], math.inf
        for place, link in enumerate(chain):
            losses.append((min(link.lost_seconds, passed_on), link.lost_seconds, place))
            # What earlier jobs have lost matters only as far as it kept this one past its due time.
            passed_on = min(passed_on, link.ready_time - link.ancestor.due_time)
        # Of those that have lost equally little, the first in the pipeline is what the others wait for.
        return chain[: max(losses)[-1] + 1]

    def _link(self, job: Job, time: float) -> tuple[Link, Job | None]:
        """Returns a job's link, and the job that the chain goes on with."""
        pipeline = self._pipeline
        ancestor, holder = pipeline[job], self._holder(job)
        ready_time = _end_of(pipeline[holder]) if holder else ancestor.due_time
        if holder and ready_time == math.inf and not pipeline.needs_success(job):
            # A failure that it need not mind is not to blame, unless that came too late for it.
            end = pipeline[holder].end_time or math.inf
            if end + self.outlooks.seconds_of(job) < time:
                holder, ready_time = None, end
        ready_time = max(ready_time, ancestor.due_time)
        return Link(ancestor, ready_time, self._lost_seconds(ancestor, ready_time, time)), holder

    def _holder(self, job: Job) -> Job | None:
        """Returns the job that this one waits for, or was the last to wait for."""
        pipeline = self._pipeline
        ancestor, run = pipeline[job], pipeline[job].run
        if job.step != END and ancestor.status == "failed" and not _was_dropped_behind(ancestor):
            return None
        if job not in self._last_before:
            self._last_before[job] = max(
                pipeline.after(job), key=lambda each: self._rank(job, each), default=None
            )
        if (holder := self._last_before[job]) is None or job.step == END:
            return holder
        end = (
            _end_of(pipeline[holder])
            if pipeline.needs_success(job)
            else pipeline[holder].end_time or math.inf
        )
        if end < ancestor.due_time + NOTABLE_WAIT_SECONDS and (job.step == "" or holder.step == ""):
            return None
        first_sent = run and ancestor.has_begun and (run.first_dispatch_time or run.dispatch_time)
        went_without = first_sent and end == math.inf and pipeline.give_up_time(job) is None
        return None if went_without else holder

    def _rank(self, job: Job, before: Job) -> tuple[bool, float, float]:
        """Orders the jobs before one. The highest has failed, or is the last to end."""
        ancestor = self._pipeline[before]
        if ancestor.status == "done" or (ancestor.end_time and not self._pipeline.needs_success(job)):
            return False, ancestor.end_time or -math.inf, 0.0
        outlook = self.outlooks[before]
        if outlook.failed:
            return True, -before.nominal_time, -(ancestor.end_time or math.inf)
        # Without durations to tell them apart, one that should have ended long ago goes first.
        is_due = before.nominal_time <= self._pipeline.now
        return (
            False,
            math.inf if is_due else outlook.predicted_end,
            outlook.end - (before.nominal_time * 1e-9),
        )

    def _is_at_fault(self, link: Link, target: Job, time: float) -> bool:
        """Says whether a job has failed for good by `time`, and nothing before it still stands in its way."""
        ancestor = link.ancestor
        if ancestor.status != "failed" or (ancestor.end_time or ancestor.due_time) > time:
            return False
        return not (
            _was_dropped_behind(ancestor) and (ancestor.job[:2] == target[:2] or link.ready_time == math.inf)
        )

    def _lost_seconds(self, ancestor: Ancestor, ready_time: float, time: float) -> float:
        """Returns how much longer than usual a job has taken, from when it could have begun."""
        usual = self._pipeline.usual(ancestor.job)
        end = min(time, ancestor.end_time or time)
        if ready_time > end:
            return -math.inf if ready_time > ancestor.due_time else 0.0
        start = ancestor.run.current_try.start_time if ancestor.run else None
        # Without a history, it is not known how much of its running was the job's due.
        seconds = usual.seconds if usual else max(0.0, end - (start or end)) / 2
        return max(0.0, end - ready_time - seconds)


def _end_of(ancestor: Ancestor) -> float:
    """Returns when a job stopped holding up those that need its success."""
    return ancestor.end_time or -math.inf if ancestor.status == "done" else math.inf


def _was_dropped_behind(ancestor: Ancestor) -> bool:
    run = ancestor.run
    return run is not None and (run.reason == "upstream_failed" or run.cause == "upstream")
