"""Lists what each finding means, whose fault it usually is, and what to do. Causes come before effects."""

from typing import NamedTuple

from ....messages.diagnoses import Fault, FindingCode
from ..wording import LATE_CALLBACK_ADVICE, RECOVER_ADVICE


class Remedy(NamedTuple):
    fault: Fault
    summary: str
    remedy: str


REMEDIES: dict[FindingCode, Remedy] = {
    "wrong_clock": Remedy(
        "system",
        "Some nodes cannot trust the time, so they serve no shards and read no events.",
        "Set the clocks of the nodes and of the store's machine right, for example with NTP. "
        "The nodes then go on by themselves. If the store's clock cannot be set, raise --max-clock-skew.",
    ),
    "unowned_shard": Remedy(
        "system",
        "No live node owns some shards, so their schedules stand still.",
        "Start a node, or see in the running nodes' logs why they do not take the shards. "
        "After a crash, another node takes them within one lease.",
    ),
    "cursor_in_future": Remedy(
        "system", "A clock was ahead, and schedules will not run until time catches up.", RECOVER_ADVICE
    ),
    "generator_late": Remedy(
        "system",
        "The generator is late: due times become starts long after they are due.",
        "See whether the nodes were down, short of CPU, or waiting for the store. "
        "A second node on PostgreSQL shortens outages and shares the load. "
        'If late times were skipped and every one has to run, set `catchup = "each"`.',
    ),
    "publish_late": Remedy(
        "system",
        "The invoker or the publish is late: starts are made in time, but reach the broker late.",
        "Look at RabbitMQ's memory and disk alarms, at length limits on the work queue, "
        "at backlogs in dueline.invoker.N and dueline.executor, and at the store's commit time.",
    ),
    "slow_completions": Remedy(
        "system",
        "Completions are slow to arrive, so finished runs hold the slot. The job is not at fault.",
        LATE_CALLBACK_ADVICE,
    ),
    "no_consumers": Remedy(
        "workers",
        "A queue has starts waiting, and no consumer.",
        "Start a worker for that queue. If the schedule's `queue` is wrong, correct it, and then free the "
        "slot with `dueline cancel RUN_ID --terminate`: a start that was made keeps its queue.",
    ),
    "start_vanished": Remedy(
        "workers",
        "A start is queued, but its queue is empty and no worker has reported on it.",
        "It was purged, or a worker took it and said nothing. If no worker has it, free the slot with "
        "`dueline cancel RUN_ID --terminate`. With `claims = true`, such a start is sent again by itself.",
    ),
    "slow_pickup": Remedy(
        "workers",
        "Starts wait in their queue for a free worker.",
        "Add workers or raise their concurrency, or give the long jobs a queue of their own.",
    ),
    "run_open_too_long": Remedy(
        "schedule",
        "A run has been open for too long.",
        "See whether the job hangs. `dueline cancel RUN_ID --terminate` ends it; a `timeout` ends the next.",
    ),
    "backfill_holds_slot": Remedy(
        "schedule",
        "A backfill holds the slot, and regular starts pay for it.",
        "Let it finish, or stop it with `dueline cancel BACKFILL_ID` and run it with `--overlap allow_all`. "
        'Under `overlap = "buffer_one"`, a regular start waits and goes ahead of the backfill.',
    ),
    "job_outlasts_interval": Remedy(
        "schedule",
        "The job outlasts its interval.",
        "Make the job faster or the schedule less frequent. If runs may go side by side, set "
        '`overlap = "allow_all"`, and a `max_running` that is high enough.',
    ),
    "buffer_overruns": Remedy(
        "schedule",
        "A buffer was full, and due times were dropped.",
        'Clear what holds the slot. If not every time has to run, set `catchup = "latest"` or '
        '`overlap = "buffer_one"`. `dueline backfill --only unsuccessful` runs what was dropped.',
    ),
    "failing_runs": Remedy(
        "schedule",
        "Runs keep failing.",
        "Read the error with `dueline why RUN_ID`. Once it is mended, resume the schedule if it is paused; "
        "`dueline backfill --only unsuccessful` runs the failed times again.",
    ),
    "deadlines_breached": Remedy(
        "schedule",
        "Deadlines were missed.",
        "`dueline why NAME TIME` says what held each run up. Deal with the findings above this one first.",
    ),
    "dead_letters": Remedy(
        "sender",
        "Messages could not be used, and were set aside.",
        "`dueline dead list` gives the cause of each. Mend the sender, then replay or purge them.",
    ),
}
