"""Predicts when the jobs of a pipeline will start and end, from how they stand and their usual durations."""

import math
from typing import NamedTuple

from .ancestors import END, Pipeline
from .latest_starts import Job, latest_starts

# One prediction follows at most this many unfinished jobs that no earlier one has followed.
MAX_JOBS_A_WALK = 20_000


class Outlook(NamedTuple):
    """What is to be expected of a job, if all that has not begun begins as soon as it can."""

    # These two leave due times aside, so that one is past a deadline once a latest start has passed.
    start: float = -math.inf
    end: float = -math.inf
    predicted_end: float = -math.inf
    # The usual seconds of the longest chain of jobs that have not begun, without this one and with it.
    seconds_to_start: float = -math.inf
    seconds_to_end: float = -math.inf
    # The job that keeps it from ever succeeding. The times then suppose that this is run again at once.
    failed: Job | None = None
    has_history: bool = True
    has_pool: bool = False
    # When a due time of a paused or missing schedule will have come and not run.
    failure_time: float = math.inf


_DONE = Outlook()


class Outlooks:
    """Works each job's outlook out once. `proven_time` is up to when the lack of a start is certain."""

    def __init__(self, pipeline: Pipeline, proven_time: float) -> None:
        self.pipeline = pipeline
        self.proven_time = proven_time
        self._known: dict[Job, Outlook] = {}

    def __getitem__(self, target: Job) -> Outlook:
        known, entered, stack = self._known, set[Job](), [target]
        while stack:
            job = stack[-1]
            if job in known:
                stack.pop()
            elif job in entered or len(entered) >= MAX_JOBS_A_WALK:
                known[stack.pop()] = self._work_out(job)
            else:
                entered.add(job)
                # One that has been entered is part of a cycle, which two simultaneous puts can make.
                stack += [each for each in self.waits_for(job) if each not in entered]
        return known[target]

    def waits_for(self, job: Job) -> list[Job]:
        """Returns the jobs directly before one that it still has to wait for."""
        ancestor = self.pipeline[job]
        if ancestor.status == "done" or (ancestor.has_begun and job.step != END):
            return []
        run = ancestor.run
        if run is not None and not job.step and run.upstream_wait and not run.upstream_wait.progress:
            return []  # it is past its upstreams, perhaps by having given up on them
        return [each for each in self.pipeline.after(job) if self.pipeline[each].status != "done"]

    def latest_starts_in_pools(self, limits: dict[Job, float]) -> dict[Job, float]:
        """Returns the latest starts of those ancestors of these jobs that have yet to pass a pool."""
        after: dict[Job, list[Job]] = {}
        stack = [job for job in limits if self[job].has_pool]
        while stack:
            if (job := stack.pop()) not in after:
                after[job] = [each for each in self.waits_for(job) if self._known.get(each, _DONE).has_pool]
                stack += after[job]
        order = {job: place for place, job in enumerate(self._known) if job in after}
        acyclic = {job: [each for each in its if order[each] < order[job]] for job, its in after.items()}
        latest = latest_starts(limits, acyclic, {job: self.seconds_of(job) for job in after})
        return {job: latest[job] for job in after if job in latest and self._has_pool(job)}

    def seconds_of(self, job: Job) -> float:
        usual = self.pipeline.usual(job)
        return usual.seconds if usual else 0.0

    def _has_pool(self, job: Job) -> bool:
        ancestor = self.pipeline[job]
        return (
            ancestor.definition is not None and ancestor.definition.pool is not None and not ancestor.is_join
        )

    def _work_out(self, job: Job) -> Outlook:
        pipeline, now = self.pipeline, self.proven_time
        ancestor = pipeline[job]
        if ancestor.status == "done":
            return _DONE
        seconds, has_history = self.seconds_of(job), pipeline.usual(job) is not None
        if (since := pipeline.running_since(job)) is not None:
            end = max(since + seconds, now)
            predicted_end = max(end, pipeline.now)
            return Outlook(since, end, predicted_end, -math.inf, 0.0, None, has_history, self._has_pool(job))

        before = self._before(job)
        start, to_start = max(now, before.end), max(0.0, before.seconds_to_end)
        may_fail = ancestor.run is None and (ancestor.is_paused or ancestor.definition is None)
        return Outlook(
            start=start,
            end=start + seconds,
            predicted_end=max(pipeline.now, ancestor.due_time, before.predicted_end) + seconds,
            seconds_to_start=to_start,
            seconds_to_end=to_start + seconds,
            failed=before.failed or (job if ancestor.status == "failed" else None),
            has_history=has_history and before.has_history,
            has_pool=before.has_pool or self._has_pool(job),
            failure_time=min(before.failure_time, ancestor.due_time if may_fail else math.inf),
        )

    def _before(self, job: Job) -> Outlook:
        """Returns the outlook of all that a job waits for, taken together."""
        pipeline = self.pipeline
        jobs = [each for each in self.waits_for(job) if each in self._known]
        outlooks = [self._known[each] for each in jobs]
        if not pipeline.needs_success(job):
            # A step that has failed is over, and so is one that will be skipped for it.
            outlooks = [each for each in outlooks if not _is_step_of(each.failed, job)]
        if not outlooks:
            return _DONE
        before = Outlook(
            end=max(each.end for each in outlooks),
            predicted_end=max(each.predicted_end for each in outlooks),
            seconds_to_end=max(each.seconds_to_end for each in outlooks),
            failed=next((each.failed for each in outlooks if each.failed), None),
            has_history=all(each.has_history for each in outlooks),
            has_pool=any(each.has_pool for each in outlooks),
            failure_time=min(each.failure_time for each in outlooks),
        )
        give_up_time = pipeline.give_up_time(job)
        if give_up_time is not None and (before.failed or before.end >= give_up_time):
            return Outlook(end=give_up_time, predicted_end=give_up_time, has_pool=before.has_pool)
        return before


def _is_step_of(failed: Job | None, job: Job) -> bool:
    return failed is not None and failed[:2] == job[:2] and failed.step != ""
