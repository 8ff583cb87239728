"""The faults, each with what an operator must be told of it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from dueline.broker import topology
from dueline.messages.events import WORKER_STOPPED
from tests.support.plain_text import commands_in
from tests.support.world_clock import HOUR, at
from tests.support.world_command_line import run_command
from tests.system.faults.installation import Job


class Fault(NamedTuple):
    name: str
    settings: list[Callable]  # each gives a part of the definition, for a pace
    inject: Callable
    # The incidents that must open, "runs" or "deadlines", each with words of its first page. No other may.
    pages: dict[str, str]
    # The finding that names the root, and whose fault that is. Every other finding must blame the same.
    finding: tuple[str, str]
    # The causes that the findings, the ledger's rows and the violations hold, between them.
    causes: set[str]
    # Words of `why`, for the due time that the first page is about, or else the first that it hits.
    why: str
    # Undoes what `restore` does not.
    mend: Callable = lambda site: None
    lasts: Callable = lambda pace: pace.outage
    # No node can answer or page while it lasts, so all is told afterwards.
    is_told_afterwards: bool = False


def restore(site):
    site.job, site.worker = Job(site.pace.takes, step=site.job.step), "working"
    site.node.thaw()
    if not site.node.is_up:
        site.start()
    site.heal()


# Settings.


def having(**definition):
    return lambda pace: definition


def limited(key):
    return lambda pace: {key: pace.limit}


def deadline(key, seconds=lambda pace: pace.limit):
    return lambda pace: {"sla": {key: f"+{seconds(pace)}s"}}


def step_deadline(pace):
    return {"sla": {"steps": {"load": {"expected_end_time": f"+{pace.limit}s"}}}}


CLAIMS, WATCHED, SIDE_BY_SIDE = having(claims=True), having(protocol="watch"), having(overlap="allow_all")
TIMEOUT, WINDOW = limited("timeout"), limited("catchup_window")
MUST_START, MUST_END = deadline("expected_start_time"), deadline("expected_end_time")
MUST_END_BEFORE_THE_NEXT = deadline("expected_end_time", lambda pace: pace.period)


# Injections and mends.


def job(takes=lambda pace: pace.takes, **behaviour):
    return lambda site: setattr(site, "job", Job(takes(site.pace), **behaviour))


def worker(state):
    return lambda site: setattr(site, "worker", state)


def frozen(*roles):
    return lambda site: site.node.freeze(*roles)


def follow_remedy(verb):
    """Runs the commands of that kind that `doctor` suggests."""

    def mend(site):
        remedies = " ".join(finding.remedy for finding in site.diagnosis().findings)
        lines = [line for line in commands_in(remedies) if line.startswith(f"dueline {verb} ")]
        assert {run_command(site, line).exit_code for line in lines} == {0}

    return mend


def correct_the_queue(site):
    site.edit()
    follow_remedy("cancel")(site)


def long_backfill(site):
    site.job = Job(100 * site.pace.period)
    site.order("backfill", **{"from": at(site.now - 50 * site.pace.period), "to": at(site.now)})
    site.live_until(site.now + site.pace.takes)
    site.job = Job(site.pace.takes)


def abandon_the_shard(site):
    site.store.take_shard(0, "a node that died")
    site.node.lose(0)


def refuse(site):
    site.work_queue().refuse()


FAILS = job(status="failed", error="disk full")
HANGS = job(lambda pace: math.inf)
OVERRUNS = job(lambda pace: 1.5 * pace.period)

FAULTS = [
    # The job.
    Fault(
        "the job fails, and has no deadline",
        [],
        FAILS,
        pages={"runs": "disk full"},
        finding=("failing_runs", "schedule"),
        causes={"job_failed"},
        why="It failed",
    ),
    Fault(
        "a step fails",
        [MUST_END],
        job(status="failed", error="disk full", step="load"),
        pages={"runs": "disk full", "deadlines": "it failed"},
        finding=("failing_runs", "schedule"),
        causes={"job_failed"},
        why='Its step "load" failed',
    ),
    Fault(
        "every try fails",
        [SIDE_BY_SIDE, having(retry={"tries": 2, "backoff": 1})],
        FAILS,
        pages={"runs": "on try 2"},
        finding=("failing_runs", "schedule"),
        causes={"job_failed"},
        why="This is try 2; try 1 failed",
    ),
    Fault(
        "a failure pauses the schedule",
        [having(pause_on_failure=True)],
        FAILS,
        pages={"runs": "disk full"},
        finding=("failing_runs", "schedule"),
        causes={"job_failed"},
        why="The schedule is paused, under `pause_on_failure`",
        mend=follow_remedy("resume"),
    ),
    Fault(
        "the job hangs until its timeout",
        [TIMEOUT, SIDE_BY_SIDE],
        HANGS,
        pages={"runs": "timed out"},
        finding=("failing_runs", "schedule"),
        causes={"job_failed"},
        why="It timed out",
    ),
    Fault(
        "the job hangs, and has no timeout",
        [CLAIMS, MUST_END],
        HANGS,
        pages={"deadlines": "too slow"},
        finding=("run_open_too_long", "schedule"),
        causes={"job_slow", "previous_run"},
        why="It has been running",
        mend=follow_remedy("cancel"),
        lasts=lambda pace: max(32, 1.5 * pace.period),
    ),
    Fault(
        "the job is too slow for its deadline",
        [MUST_END, SIDE_BY_SIDE],
        job(lambda pace: 1.2 * pace.limit),
        pages={"deadlines": "too slow"},
        finding=("deadlines_breached", "schedule"),
        causes={"job_slow"},
        why="missed its deadline to finish",
    ),
    Fault(
        "a step is too slow for its deadline",
        [step_deadline, SIDE_BY_SIDE],
        job(lambda pace: 1.2 * pace.limit, step="load"),
        pages={"deadlines": 'Step "load"'},
        finding=("deadlines_breached", "schedule"),
        causes={"job_slow"},
        why='Its step "load" missed its deadline',
    ),
    Fault(
        "the job outlasts its interval",
        [CLAIMS, MUST_END_BEFORE_THE_NEXT],
        OVERRUNS,
        pages={"deadlines": "too slow"},
        finding=("job_outlasts_interval", "schedule"),
        causes={"job_slow", "previous_run"},
        why="missed its deadline to finish",
        lasts=lambda pace: 11.25 * pace.period,
    ),
    Fault(
        "each run is stopped by the next",
        [CLAIMS, MUST_END_BEFORE_THE_NEXT, having(overlap="cancel_other")],
        OVERRUNS,
        pages={"deadlines": "did not finish"},
        finding=("job_outlasts_interval", "schedule"),
        causes={"job_slow"},
        why="It did not fail: it was cancelled",
        lasts=lambda pace: 4.25 * pace.period,
    ),
    Fault(
        "a backfill holds the slot",
        [CLAIMS, MUST_START],
        long_backfill,
        pages={"deadlines": "an earlier run"},
        finding=("backfill_holds_slot", "schedule"),
        causes={"previous_run"},
        why="held by a backfill",
        mend=follow_remedy("cancel"),
    ),
    Fault(
        "a watched job fails",
        [WATCHED],
        FAILS,
        pages={"runs": "disk full"},
        finding=("failing_runs", "schedule"),
        causes={"job_failed"},
        why="It failed",
    ),
    # The workers.
    Fault(
        "workers die under the job",
        [CLAIMS, SIDE_BY_SIDE],
        job(is_silent=True),
        pages={"runs": "was lost"},
        finding=("failing_runs", "workers"),
        causes={"job_failed"},
        why="It was lost",
    ),
    Fault(
        "workers are shut down under the job",
        [],
        job(status="cancelled", error=WORKER_STOPPED),
        pages={"runs": WORKER_STOPPED},
        finding=("failing_runs", "workers"),
        causes={"job_failed"},
        why="its worker was shut down",
    ),
    Fault(
        "no worker claims",
        [CLAIMS, MUST_START],
        worker("gone"),
        pages={"deadlines": "no worker"},
        finding=("no_consumers", "workers"),
        causes={"no_worker"},
        why="0 consumers",
    ),
    Fault(
        "no worker, and starts are skipped behind the first",
        [MUST_END],
        worker("gone"),
        pages={"deadlines": "no worker"},
        finding=("no_consumers", "workers"),
        causes={"no_worker"},
        why="0 consumers",
    ),
    Fault(
        "no worker, and runs time out",
        [TIMEOUT],
        worker("gone"),
        pages={"runs": "no worker"},
        finding=("no_consumers", "workers"),
        causes={"no_worker"},
        why="No worker ever reported",
    ),
    Fault(
        "no worker, and starts expire",
        [CLAIMS, WINDOW],
        worker("gone"),
        pages={"runs": "no worker"},
        finding=("no_consumers", "workers"),
        causes={"no_worker"},
        why="no worker had claimed it",
    ),
    Fault(
        "an edit misspells the queue",
        [MUST_START],
        lambda site: site.edit(queue="defualt"),
        pages={"deadlines": "defualt"},
        finding=("no_consumers", "workers"),
        causes={"no_worker"},
        why='"defualt"',
        mend=correct_the_queue,
    ),
    Fault(
        "all workers are busy",
        [CLAIMS, MUST_START],
        worker("busy"),
        pages={"deadlines": "no worker"},
        finding=("slow_pickup", "workers"),
        causes={"no_worker"},
        why="1 start waiting and 1 consumer",
    ),
    Fault(
        "starts vanish from the queue",
        [MUST_START],
        lambda site: site.work_queue().drop(),
        pages={"deadlines": "no worker"},
        finding=("start_vanished", "workers"),
        causes={"no_worker"},
        why="That queue is empty",
        mend=follow_remedy("cancel"),
    ),
    Fault(
        "a watched job is never started",
        [WATCHED, WINDOW],
        worker("gone"),
        pages={"runs": "has not reported"},
        finding=("missed_runs", "workers"),
        causes={"no_worker"},
        why="had not reported",
    ),
    # The broker.
    Fault(
        "the broker refuses starts",
        [MUST_START],
        refuse,
        pages={"deadlines": "the broker did not accept"},
        finding=("publish_late", "system"),
        causes={"broker"},
        why="broker refused",
    ),
    Fault(
        "the broker refuses starts until they expire",
        [WINDOW],
        refuse,
        pages={"runs": "broker"},
        finding=("publish_late", "system"),
        causes={"broker"},
        why="The broker had not accepted",
    ),
    Fault(
        "the work queue is deleted for good",
        [MUST_START],
        lambda site: site.work_queue().delete(can_be_declared=False),
        pages={"deadlines": "the broker did not accept"},
        finding=("publish_late", "system"),
        causes={"broker"},
        why="The last error",
    ),
    Fault(
        "workers' events are backed up",
        [MUST_END],
        lambda site: site.queue("callback").hold(),
        pages={"deadlines": "did not finish"},
        finding=("slow_completions", "system"),
        causes={"late_callback"},
        why="events are backed up",
        lasts=lambda pace: max(20, pace.outage),
    ),
    Fault(
        "the invoker's queue is backed up",
        [MUST_START],
        lambda site: site.queue("invoker").hold(),
        pages={"deadlines": "the scheduler"},
        finding=("publish_late", "system"),
        causes={"scheduler_delay"},
        why="the scheduler is late",
    ),
    # Dueline itself.
    Fault(
        "the generator hangs",
        [MUST_START],
        frozen("generator"),
        pages={"deadlines": "the scheduler"},
        finding=("generator_late", "system"),
        causes={"scheduler_delay"},
        why="the scheduler is late",
        lasts=lambda pace: max(20, pace.outage),
    ),
    Fault(
        "the executor hangs",
        [MUST_START],
        frozen("executor"),
        pages={"deadlines": "the scheduler"},
        finding=("publish_late", "system"),
        causes={"scheduler_delay"},
        why="has not confirmed",
    ),
    Fault(
        "the node is down past the catchup window",
        [WINDOW],
        lambda site: site.stop(),
        pages={"runs": "before the scheduler reached it"},
        finding=("generator_late", "system"),
        causes={"scheduler_delay"},
        why="the job is not at fault",
        is_told_afterwards=True,
    ),
    Fault(
        "the node is down past a deadline",
        [MUST_END],
        lambda site: site.stop(),
        pages={"deadlines": "the scheduler"},
        finding=("generator_late", "system"),
        causes={"scheduler_delay"},
        why="The scheduler generated it",
        is_told_afterwards=True,
    ),
    Fault(
        "the store hangs past a deadline",
        [MUST_END, having(overlap="buffer_all")],
        frozen(),
        pages={"deadlines": "the scheduler"},
        finding=("deadlines_breached", "system"),
        causes={"scheduler_delay"},
        why="the scheduler did not send it in time",
        is_told_afterwards=True,
    ),
    # Nothing fails or is missed in these, so nobody is woken.
    Fault(
        "no live node owns the shard",
        [],
        abandon_the_shard,
        pages={},
        finding=("unowned_shard", "system"),
        causes=set(),
        why="no live node owns its shard",
        mend=lambda site: site.node.take(0),
    ),
    Fault(
        "a pause is forgotten",
        [MUST_END],
        lambda site: site.order("pause"),
        pages={},
        finding=("long_pause", "schedule"),
        causes=set(),
        why="It is still paused",
        mend=follow_remedy("resume"),
        lasts=lambda pace: 25 * HOUR,
    ),
    Fault(
        "a sender's message cannot be read",
        [],
        lambda site: site.send(topology.EVENTS, b"\xc1", reply=False),
        pages={},
        finding=("dead_letters", "sender"),
        causes=set(),
        why="It succeeded",
        mend=lambda site: site.queue("dead").purge(),
    ),
]
