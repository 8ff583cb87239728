"""Explains a start that was skipped or missed, and whose fault that was."""

from ....messages.amounts import counted, format_duration
from ....messages.celery_tasks import is_queue_missing
from ....rules.runs.model import MAX_WAITING_STARTS, Run
from ..wording import LATE_CALLBACK_ADVICE, excerpt, run_command
from .facts import Account, Facts, Revisions
from .inactive_schedule import explain_inactive
from .pools import blame_pool
from .repairs import skip_sentence
from .upstreams import explain_upstream
from .windows import explain_window

EACH_ADVICE = 'To run every time after a delay, one after another, set `catchup = "each"`.'

_WINDOW_ADVICE = "If a late run is better than none, raise `catchup_window`."
_INACTIVE_STATUSES = {
    "paused": ("paused", "paused_on_failure"),
    "exhausted": ("exhausted",),
    "deleted": ("deleted",),
}


def explain_skipped_or_missed(facts: Facts, run: Run) -> Account:
    if run.reason in _INACTIVE_STATUSES:
        return _while_inactive(facts, run, _INACTIVE_STATUSES[run.reason])
    if account := explain_window(facts, run) or explain_upstream(facts, run):
        return account
    if run.reason == "by_request":
        return Account([skip_sentence(facts, run)])
    if run.reason == "not_buffered":
        return _not_buffered(facts, run)
    if run.reason == "not_picked_up":
        return _not_picked_up(facts, run)
    closed = facts.at(run.close_time or facts.now)
    if run.reason == "recovered":
        sentence = (
            f"`dueline recover` passed over it at {closed}. The store had been restored, "
            "so whether it ran is not known."
        )
        return Account([sentence], ["Look in the job's own records before running it again."])
    if run.reason == "withdrawn":
        sentence = f"It was skipped at {closed}: a put with `withdraw` took it back before any worker had it."
        is_replaced = run.skip_time is None and not run.is_trigger
        return Account([sentence, *["A rerun with the new definition took its place."] * is_replaced])
    if run.reason == "coalesced":
        sentence = f'It was skipped at {closed}: several times were due at once, and `catchup = "latest"`'
        sentences = [f"{sentence} runs only the newest.", *_scheduler_delay(facts, run).sentences]
        return Account(sentences, [EACH_ADVICE])

    blame = _blame(facts, run)
    if run.reason == "overlap":
        policy = "allows one start to wait, and one did" if run.policy == "buffer_one" else "does not wait"
        opening = f'It was skipped at {closed}: the slot was taken, and `overlap = "{run.policy}"` {policy}.'
        advice = 'To have such starts wait, set `overlap = "buffer_all"`; to run them at once, `"allow_all"`.'
    elif run.reason == "replaced":
        opening = f'It was skipped at {closed}: under `overlap = "{run.policy}"` a newer start replaced it.'
        advice = "Have the job stop promptly when it is asked to."
    elif run.reason == "buffer_overrun":
        opening = (
            f"It was missed at {closed}: {MAX_WAITING_STARTS:,} starts were waiting, which fills the buffer."
        )
        advice = 'If not every time has to run, set `catchup = "latest"` or `overlap = "buffer_one"`.'
    else:
        expired = facts.at(run.current_try.expires_at or run.close_time or facts.now)
        opening = f"It was missed: it was still waiting when its catchup window ended, at {expired}."
        advice = _WINDOW_ADVICE
    if run.cause == "scheduler_delay" and run.reason in ("overlap", "replaced"):
        advice = EACH_ADVICE
    return Account([opening, *blame.sentences], [*blame.advice, advice])


def blocker_name(facts: Facts, run: Run) -> str:
    blocker = facts.blocker
    if blocker is None:
        return f"the run {run.blocked_by}" if run.blocked_by else "an earlier run"
    return run_name(facts, blocker)


def run_name(facts: Facts, run: Run) -> str:
    if run.from_rerun:
        return f"a rerun of {facts.at(run.nominal_time)}"
    if run.is_trigger:
        return f"the run triggered at {facts.at(run.buffered_time)}"
    return f"{'a backfill of' if run.from_backfill else 'the run due'} {facts.at(run.nominal_time)}"


def worker_advice(facts: Facts) -> str:
    if not facts.run_definition.capabilities.is_sent:
        return "See whether whatever starts the job did so, and whether the job can reach the broker."
    return f'Start a worker for the queue "{facts.run_definition.queue}", or more if all are busy.'


def publish_advice(error: str | None) -> str:
    if is_queue_missing(error):
        return "Start a Celery worker for that queue. If `queue` is wrong, correct it and cancel that run."
    if error and "has no queue" in error:
        return "See that the nodes' account may declare that queue, or declare it yourself."
    return "Look at the queue's length limit and at RabbitMQ's alarms, in its management UI."


def _blame(facts: Facts, run: Run) -> Account:
    blocker, holder = facts.blocker, blocker_name(facts, run)
    if run.cause == "pool":
        return blame_pool(facts, run, holder)
    if run.cause == "upstream":
        return Account(
            ["They were waiting for upstreams."], ["Mend the upstream, or lower `upstream_timeout`."]
        )
    if run.cause == "window":
        return Account([f"The slot was held by {holder}, which a maintenance window had held up."])
    if run.cause == "scheduler_delay":
        return _scheduler_delay(facts, run)
    error = run.current_try.publish_error or (blocker.current_try.publish_error if blocker else None)
    if run.cause == "broker" or (run.cause == "no_worker" and is_queue_missing(error)):
        whose = "it" if run.current_try.publish_error else f"{holder}, which held the slot"
        return Account(
            [f"The broker had not accepted {whose}{f': {error}' if error else ''}."], [publish_advice(error)]
        )
    if run.cause == "late_callback":
        sentence = f"The job is not at fault: {holder} had finished"
        if blocker and blocker.close_time and blocker.current_try.completion_time:
            lag = format_duration(blocker.current_try.completion_time - blocker.close_time)
            sentence += f" at {facts.at(blocker.close_time)}, but its completion arrived {lag} later."
        else:
            sentence += ", but its completion arrived too late."
        return Account([sentence], [LATE_CALLBACK_ADVICE])
    is_still_queued = blocker is not None and blocker.state == "queued"
    if (run.cause == "no_worker" and not is_still_queued) or (
        blocker and (blocker.current_try.start_time or 0) > (run.close_time or facts.now)
    ):
        return Account([f"The slot was held by {holder}, which no worker had taken."], [worker_advice(facts)])
    return _previous_run(facts, run)


def _previous_run(facts: Facts, run: Run) -> Account:
    blocker, holder = facts.blocker, blocker_name(facts, run)
    if blocker is None:
        if run.policy == "allow_all":
            return Account(["As many runs as `max_running` allows were open."], ["Raise `max_running`."])
        return Account([f"The slot was held by {holder}."])
    began = blocker.current_try.start_time or blocker.current_try.sent_time or blocker.buffered_time
    held = format_duration((blocker.close_time or facts.now) - began)
    if (step := facts.blocker_step) and step.state == "queued" and facts.depth and facts.depth.ready:
        sentence = f"The slot was held by {holder}, whose step {excerpt(step.step or '')} waits for a worker."
        return Account([sentence], [worker_advice(facts)])
    if blocker.state == "queued":
        sentence = f"The slot was held by {holder}, of which no worker has reported anything for {held}."
        if facts.depth and facts.depth.ready:
            waiting = f"Its queue has {counted(facts.depth.ready, 'start')} waiting"
            consumers = counted(facts.depth.consumers, "consumer")
            return Account([sentence, f"{waiting} and {consumers}."], [worker_advice(facts)])
        return Account([sentence], [f"See what holds that run up: {run_command('why', blocker.run_id)}"])
    fate = f"is still open after {held}" if blocker.is_open else f"took {held}"
    sentences = [f"The slot was held by {holder}, which {fate}."]
    if blocker.from_backfill:
        return Account(sentences, ["Give backfills `--overlap allow_all`, so that they leave the slot free."])
    if blocker.manual or run.manual:
        return Account(sentences)
    return Account(sentences, ["Make the job faster or the schedule less frequent, or set a `timeout`."])


def _scheduler_delay(facts: Facts, run: Run) -> Account:
    end = facts.revisions.end_of_pause
    if end is not None and end.catches_up:
        return Account([f"It fell in a pause, and the resume at {facts.at(end.time)} caught up on it."])
    sentence = "The scheduler was down or behind; the job is not at fault."
    return Account([sentence], ["See in the nodes' logs why they were late. A second node shortens outages."])


def _not_buffered(facts: Facts, run: Run) -> Account:
    if facts.was_put_late:
        put = facts.at(run.buffered_time)
        return Account([f"It was missed: this `at` was over an hour old when it was put, at {put}."])
    window = format_duration(facts.definition.catchup_window_seconds)
    late = format_duration(run.buffered_time - max(facts.time, run.actual_time))
    sentence = (
        f"It was missed: the scheduler reached it only at {facts.at(run.buffered_time)}, "
        f"{late} late, and its catchup window is {window}."
    )
    blame = _scheduler_delay(facts, run)
    return Account([sentence, *blame.sentences], [*blame.advice, _WINDOW_ADVICE])


def _not_picked_up(facts: Facts, run: Run) -> Account:
    until = facts.at(run.current_try.expires_at or run.close_time or facts.now)
    if not facts.run_definition.capabilities.is_sent:
        sentence = f"It was missed: the watched job had not reported by {until}."
        return Account([sentence], [worker_advice(facts)])
    queue = excerpt(facts.run_definition.queue)
    sentence = f"It was missed: it was sent to the queue {queue}, but no worker had claimed it by {until}."
    return Account([sentence], [worker_advice(facts), _WINDOW_ADVICE])


def _while_inactive(facts: Facts, run: Run, statuses: tuple[str, ...]) -> Account:
    """Explains a start that was made under one revision and dropped under a later, inactive one."""
    closed = run.close_time or facts.now
    opening = f"It was skipped at {facts.at(closed)}, before it had started: the schedule was {run.reason}."
    revisions = [*reversed(facts.revisions.earlier), *facts.revisions.later]
    found = [index for index, each in enumerate(revisions) if each.time <= closed and each.status in statuses]
    if not found:
        return Account([opening])
    account = explain_inactive(facts, Revisions(revisions[found[-1] :: -1], revisions[found[-1] + 1 :]))
    return Account([opening, *account.sentences], account.advice)
