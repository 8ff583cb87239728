"""Explains a run that is open, or that ended in any way other than being skipped or missed."""

from ....messages.amounts import counted, format_duration
from ....messages.events import WORKER_STOPPED
from ....messages.plain_words import ending_words
from ....messages.states import FAILED_STATES, STOPPED_STATES
from ....rules.runs.model import Run
from ....rules.runs.pickup import is_only_claimed
from ..run_times import first_dispatch_time, first_sent_time, generated_time, ready_time, slot_time
from ..wording import LATE_CALLBACK_ADVICE, excerpt, run_command
from .facts import Account, Facts
from .no_run import LATE_SCHEDULER_ADVICE
from .pools import explain_pool_wait, pool_delay
from .skipped_or_missed_run import blocker_name, publish_advice, run_name, worker_advice
from .steps import step_sentences
from .upstreams import explain_upstream, upstream_delay
from .windows import explain_window, window_delay

# Shorter delays are left to the timeline.
_NOTABLE_SECONDS = 1.0
_NEEDS_ADVICE_SECONDS = 5.0


def explain_open_or_ended(facts: Facts, run: Run) -> Account:
    state = _open(facts, run) if run.is_open else _ended(facts, run)
    state.sentences[1:1] = step_sentences(facts, run)
    delays = _delays(facts, run)
    sentences = [*state.sentences, *_tries(run), *delays.sentences]
    return Account(sentences, [*state.advice, *delays.advice])


def _open(facts: Facts, run: Run) -> Account:
    if run.waits_for_pool:
        return explain_pool_wait(facts, run)
    if held := explain_window(facts, run) or explain_upstream(facts, run):
        return held
    if run.state == "buffered":
        if run.actual_time > facts.now:
            return Account([f"It is in the buffer. Jitter holds it back until {facts.at(run.actual_time)}."])
        holder = facts.schedule.active_runs.get(facts.schedule.record.holder or "")
        last_sign = holder and (holder.current_try.heartbeat_time or holder.current_try.heard_time)
        silence = facts.now - (last_sign or facts.now)
        if silence >= facts.definition.heartbeat_timeout_seconds:
            sentence = "It is in the buffer until the run before it is heard from or lost"
            return Account([f"{sentence}: its worker has been silent for {format_duration(silence)}."])
        if holder and not run.step and facts.now - ready_time(run) >= _NOTABLE_SECONDS:
            sentence = "It is in the buffer until every node has passed on its workers' events"
            return Account([f"{sentence}, since the run before it may have ended."], [LATE_CALLBACK_ADVICE])
        return Account(["It is in the buffer, about to be sent or checked for overlap."])
    if run.state == "deferred":
        return _deferred(facts, run)
    if run.state == "retrying":
        resend_time = run.current_try.resend_time or facts.now
        return Account([f"Try {run.current_try.number} will be sent at {facts.at(resend_time)}."])
    if run.state == "dispatching":
        sentence = f"It is being published (attempt {run.attempt}), and the broker has not confirmed it."
        if error := run.current_try.publish_error:
            return Account([sentence, f"The last error: {error}."], [publish_advice(error)])
        if facts.now - (run.dispatch_time or facts.now) < _NEEDS_ADVICE_SECONDS:
            return Account([sentence])
        waiting = (
            f"The invoker's queue has {counted(facts.backlog, 'message')} waiting: the scheduler is late."
        )
        return Account([sentence, *[waiting] * bool(facts.backlog)], [LATE_SCHEDULER_ADVICE])

    account = _queued(facts, run) if run.state == "queued" else _running(facts, run)
    if run.stop is not None:
        account.sentences.append(f"It was told to stop {_stop_request(facts, run)}.")
        if run.stop == "cancel":
            account.advice.append(f"If it does not stop: {run_command('cancel', run.run_id, '--terminate')}")
    return account


def _deferred(facts: Facts, run: Run) -> Account:
    waited = format_duration(facts.now - ready_time(run))
    if run.policy == "allow_all":
        sentence = f"It has been deferred for {waited}: as many runs as `max_running` allows are open."
        return Account([sentence], ["To run more at once, raise `max_running`."])
    sentence = f'It has been deferred for {waited} under `overlap = "{run.policy}"`'
    if not run.manual and facts.schedule.record.catch_up_until is not None:
        sentence = f"It has waited {waited} for its turn in a catch-up"
    advice = [f"See what holds the slot: {run_command('why', facts.blocker.run_id)}"] if facts.blocker else []
    return Account([f"{sentence}, while {blocker_name(facts, run)} holds the slot."], advice)


def _queued(facts: Facts, run: Run) -> Account:
    definition, depth = facts.run_definition, facts.depth
    if not definition.capabilities.is_sent:
        return Account(["The job is started elsewhere, and has not reported yet."], [worker_advice(facts)])
    waited = facts.now - (run.current_try.sent_time or facts.now)
    sent = f'It was sent to the queue "{definition.queue}" {format_duration(waited)} ago'
    sentences = [f"{sent}, and no worker has reported on it."]
    if facts.backlog and waited >= _NEEDS_ADVICE_SECONDS and not (depth and depth.ready):
        return Account([*sentences, _backed_up(facts)], [LATE_CALLBACK_ADVICE])
    if depth is None:
        return Account(sentences)
    if depth.ready:
        ready, consumers = counted(depth.ready, "start"), counted(depth.consumers, "consumer")
        sentences.append(f"That queue has {ready} waiting and {consumers}.")
        if not depth.consumers:
            sentences.append("Either no worker serves it, or all that do are full.")
        needs_worker = waited >= _NEEDS_ADVICE_SECONDS or not depth.consumers
        return Account(sentences, [worker_advice(facts)] * needs_worker)
    if definition.claims:
        return Account([*sentences, "That queue is empty, so the start will be published again."])
    if depth.consumers:
        sentences.append("That queue is empty: a worker that sends only `completed` may be running it.")
        return Account(sentences, ["Have workers claim their starts and set `claims = true`, to be sure."])
    sentences.append("That queue is empty and has no consumer: the start was purged, or its worker has gone.")
    return Account(sentences, [f"To free the slot: {run_command('cancel', run.run_id, '--terminate')}"])


def _running(facts: Facts, run: Run) -> Account:
    current = run.current_try
    began = current.start_time or run.alive_time or current.sent_time or facts.now
    sentences = [f"It has been running{_on_worker(run)} for {format_duration(facts.now - began)}."]
    if is_only_claimed(run):
        sentences = [f"It has been claimed ahead{_on_worker(run)}, which has not said that it began."]
    if current.heard_time is not None:
        silence = format_duration(facts.now - current.heard_time)
        sentences.append(f"Its worker was last heard from {silence} ago.")
    if facts.backlog and facts.now - (current.heard_time or began) >= _NEEDS_ADVICE_SECONDS:
        sentences.append(_backed_up(facts))
    return Account(sentences)


def _backed_up(facts: Facts) -> str:
    waiting = counted(facts.backlog, "message")
    return f"Word of it may be on its way: workers' events are backed up, with {waiting} waiting."


def _ended(facts: Facts, run: Run) -> Account:
    current = run.current_try
    definition, closed = facts.run_definition, run.close_time or facts.now
    if run.state == "sent":
        sentence = f'It was sent to the queue "{definition.queue}" at {facts.at(closed)}.'
        return Account([sentence, 'Under `protocol = "send"` no completion is expected.'])
    ending = "was stopped" if run.state in STOPPED_STATES else ending_words(run.state)
    sentence = f"It {ending} at {facts.at(closed)}{_on_worker(run)}"
    if current.start_time is not None:
        sentence += f", after running for {format_duration(closed - current.start_time)}"
    elif current.sent_time is not None:
        sentence += f", {format_duration(closed - current.sent_time)} after it was sent"
    elif run.attempt < 1:
        sentence += ", before it was sent"
    sentences, advice = [f"{sentence}."], []
    if current.error:
        sentences.append(f"The error: {excerpt(current.error)}.")
    if is_only_claimed(run):
        sentences.append("Its worker had claimed it ahead, and never said that it began.")
    if run.state in STOPPED_STATES and run.stop_time is not None:
        sentences.append(f"It did not fail: it was {run.state} {_stop_request(facts, run)}.")
        if facts.stopper and not facts.stopper.manual:
            advice.append("For runs to finish, make the job faster or the schedule less frequent.")
    elif run.state in STOPPED_STATES:
        sentences.append(f"It did not fail: its worker reported it as {run.state}, unasked by Dueline.")
    elif run.stop_time is not None:
        sentences.append(f"It had been told to stop {_stop_request(facts, run)}.")

    if run.state == "failed" and (current.error or "").startswith(WORKER_STOPPED):
        sentences.append("The job is not at fault: its worker was shut down under it.")
        advice.append("Stop workers with SIGTERM, and give them a `--drain` that is longer than the job.")
    elif run.state == "timed_out" and current.start_time is None and run.alive_time is None:
        sentences += ["No worker ever reported on it."] * (current.claim is None)
        advice.append(worker_advice(facts))
    elif run.state == "timed_out":
        advice.append("Make the job faster, or raise `timeout`.")
    elif run.state == "lost" and current.start_time is not None:
        advice.append(
            "See whether the worker died. If it was only too busy to report, raise `heartbeat_timeout`."
        )
    if run.state in FAILED_STATES and definition.retry.tries == 1 and definition.capabilities.is_sent:
        advice.append("If another try could succeed, set `retry = { tries = 3 }`.")
    if (lag := (current.completion_time or closed) - closed) >= _NEEDS_ADVICE_SECONDS:
        sentences.append(f"Its completion reached the scheduler {format_duration(lag)} later.")
        advice.append(LATE_CALLBACK_ADVICE)
    return Account(sentences, advice)


def _stop_request(facts: Facts, run: Run) -> str:
    """Returns when the run was told to stop, and by what."""
    by_whom = "a command"
    if run.by and run.by.stopped_by:
        by_whom = run.by.stopped_by
    elif stopper := facts.stopper:
        by_whom = f'{run_name(facts, stopper)}, under `overlap = "{stopper.policy}"`'
    return f"at {facts.at(run.stop_time or facts.now)} by {by_whom}"


def _tries(run: Run) -> list[str]:
    if not run.earlier_tries:
        return []
    last = run.earlier_tries[-1]
    error = f": {excerpt(last.error)}" if last.error else ""
    return [f"This is try {run.current_try.number}; try {last.try_number} {ending_words(last.state)}{error}."]


def _delays(facts: Facts, run: Run) -> Account:
    """Tells each wait on the way from the due time to a worker that was long enough to mention."""
    before = Account([]) if run.step else waits_until_dispatch(facts, run)
    after = _waits_after_dispatch(facts, run)
    return Account([*before.sentences, *after.sentences], [*before.advice, *after.advice])


def waits_until_dispatch(facts: Facts, run: Run) -> Account:
    sentences, advice = [], []
    generating, end = generated_time(run) - run.actual_time, facts.revisions.end_of_pause
    if facts.was_put_late:
        sentences.append(f"Its `at` had passed when it was put, at {facts.at(run.buffered_time)}.")
    elif not run.manual and end is not None and end.catches_up:
        sentences.append(f"It fell in a pause, and the resume at {facts.at(end.time)} caught up on it.")
    elif run.was_held_back:
        sentences.append(_waited(generating, "for room in the buffer, during a catch-up"))
    elif not run.manual and generating >= _NOTABLE_SECONDS:
        sentences.append(f"The scheduler generated it {format_duration(generating)} late.")

    if (transit := run.buffered_time - generated_time(run)) >= _NOTABLE_SECONDS:
        sentences.append(_waited(transit, "for the scheduler's invoker"))

    sentences += window_delay(facts, run) + upstream_delay(facts, run)
    dispatched = first_dispatch_time(run)
    if dispatched is None or not facts.run_definition.capabilities.is_sent:
        return Account(sentences)
    if run.was_deferred:
        freed = max(run.desired_time, ready_time(run))
        if (waited := (slot_time(run) or freed) - ready_time(run)) > 0:
            what = "room under `max_running`" if run.policy == "allow_all" else blocker_name(facts, run)
            sentences.append(f"It first waited {format_duration(waited)} for {what}.")
        if dispatched - freed >= _NOTABLE_SECONDS:
            sentences.append(_waited(dispatched - freed, "for word that the run before had finished"))
            advice += [LATE_CALLBACK_ADVICE] * (dispatched - freed >= _NEEDS_ADVICE_SECONDS)
    return Account(sentences, advice)


def _waits_after_dispatch(facts: Facts, run: Run) -> Account:
    current, dispatched = run.current_try, first_dispatch_time(run)
    if dispatched is None or not facts.run_definition.capabilities.is_sent:
        return Account([])
    sentences, advice = [], []
    sentences += pool_delay(run)
    if run.waited_for is not None and not run.earlier_tries:
        dispatched = run.dispatch_time or dispatched  # a window may have held an earlier attempt back
    if (sent := first_sent_time(run)) is not None and sent - dispatched >= _NOTABLE_SECONDS:
        error = f": {current.publish_error}" if current.publish_error else ""
        sentences.append(f"Publishing it took {format_duration(sent - dispatched)}{error}.")
        advice += [publish_advice(current.publish_error)] * (sent - dispatched >= _NEEDS_ADVICE_SECONDS)
    pickup = current.start_time - current.sent_time if current.sent_time and current.start_time else 0.0
    if pickup >= _NOTABLE_SECONDS:
        sentences.append(_waited(pickup, "in its queue for a worker"))
        advice += [worker_advice(facts)] * (pickup >= _NEEDS_ADVICE_SECONDS)
    return Account(sentences, advice)


def _waited(seconds: float, what_for: str) -> str:
    return f"It waited {format_duration(seconds)} {what_for}."


def _on_worker(run: Run) -> str:
    return f" on the worker {excerpt(run.current_try.worker)}" if run.current_try.worker else ""
