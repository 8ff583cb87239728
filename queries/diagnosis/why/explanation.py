"""Puts the answer of `why` together from the facts."""

import json
from typing import Any

from msgspec.structs import asdict

from ....messages.diagnoses import Explanation, Outcome
from ....messages.instants import optional_datetime, to_datetime
from ....messages.names import format_backfill_id, name_of, split_key
from ....messages.plain_words import ending_words, reason_words
from ....messages.states import FAILED_STATES
from ....messages.values import unpack_value
from ....rules.runs.model import Run
from ....rules.runs.recovery import is_in_the_future
from ....rules.runs.run_records import run_record, with_awaited_steps
from ....rules.sla.alarms import violation_of
from ....rules.times import timetable
from ..wording import as_json, command, excerpt, local, run_command, shortened
from .chain import Chain
from .deadlines import deadline_advice, deadline_sentences, deadline_statuses
from .facts import Account, Facts, is_due
from .no_run import cursor_ahead, explain_no_run
from .open_or_ended_run import explain_open_or_ended, waits_until_dispatch
from .repairs import repair_advice, rerun_opening, skip_sentence
from .skipped_or_missed_run import explain_skipped_or_missed
from .step_graphs import explain_run_of_steps, explain_step
from .timeline import timeline_of

_ORIGINS = {"b": "A backfill of this time", "r": "A rerun of this time"}
_MAX_MANUAL_RUNS_TOLD = 3
_MAX_INPUT_TO_PASTE_BYTES = 1_000


def explain(facts: Facts, chain: Chain) -> Explanation:
    run, table = facts.run, timetable(facts.definition.times)
    namespace, name = split_key(facts.key)
    outcome: Outcome
    record: dict[str, Any]
    if run is None:
        outcome, account = explain_no_run(facts)
        record, timeline = {"namespace": namespace, "schedule": name}, []
    else:
        outcome, account = "recorded", _recorded(facts, run)
        record = asdict(with_awaited_steps(run_record(facts.key, run), facts.run_definition, facts.steps))
        is_watched = not facts.run_definition.capabilities.is_sent
        timeline = timeline_of(run, facts.blocker, facts.now, is_watched=is_watched)
    deadlines = [] if run and run.step else deadline_statuses(facts)
    if run is not None and (run.is_open or run.state == "succeeded") and not (account.advice or chain.links):
        account.advice.extend(deadline_advice(deadlines, timeline))
    sentences = [
        *account.sentences,
        *chain.account.sentences,
        *deadline_sentences(facts, deadlines),
        *_manual_runs(facts),
    ]
    return Explanation(
        **record,
        time=to_datetime(facts.time),
        input=unpack_value(run.input) if run else None,
        timezone=facts.timezone,
        outcome=outcome,
        explanation=" ".join(sentences),
        advice=list(dict.fromkeys(chain.account.advice or account.advice)),
        timeline=timeline,
        deadlines=deadlines,
        chain=chain.links,
        violations=[violation_of(facts.key, violation) for violation in facts.violations],
        manual_runs=[run_record(facts.key, other) for other in facts.manual_runs],
        previous_due_time=optional_datetime(table.previous_before(facts.time)),
        next_due_time=optional_datetime(table.next_after(facts.time)),
    )


def _recorded(facts: Facts, run: Run) -> Account:
    is_dropped = run.state in ("skipped", "missed")
    if run.step:
        account = explain_step(facts, run, _explain_start)
        opening = f"{excerpt(run.step)} is a step of {run.parent_id}."
        return Account([opening, *account.sentences], account.advice)
    account = _explain_run_of_steps(facts, run) if run.step_count else _explain_start(facts, run)
    sentences, advice = account.sentences, account.advice
    if run.skip_time is not None and run.reason != "by_request":
        sentences.append(skip_sentence(facts, run))
    if run.last_nominal_time is not None:
        sentences.append(
            f"The same goes for all {run.count:,} due times from {facts.at(run.nominal_time)} "
            f"to {facts.at(run.last_nominal_time)}, which share one row."
        )
    record = facts.schedule.record
    if record.status == "paused_on_failure" and record.last_failed_run == run.run_id:
        sentences.append("The schedule is paused, under `pause_on_failure`.")
        advice.append(f"Once the job is mended, resume the schedule: {command('resume', facts.key)}")
    if is_in_the_future(min(int(run.buffered_time), record.cursor), facts.now):
        ahead = cursor_ahead(facts)
        sentences, advice = [*sentences, *ahead.sentences], ahead.advice
    elif is_dropped or run.state in FAILED_STATES:
        advice += _trigger_advice(facts, run) if run.is_trigger else repair_advice(facts, run)
    return Account([_opening(facts, run), *sentences], advice)


def _explain_start(facts: Facts, run: Run) -> Account:
    is_dropped = run.state in ("skipped", "missed")
    return explain_skipped_or_missed(facts, run) if is_dropped else explain_open_or_ended(facts, run)


def _explain_run_of_steps(facts: Facts, run: Run) -> Account:
    steps, waits = explain_run_of_steps(facts, run, _explain_start), waits_until_dispatch(facts, run)
    return Account([*waits.sentences, *steps.sentences], [*steps.advice, *waits.advice])


def _trigger_advice(facts: Facts, run: Run) -> list[str]:
    """Suggests the same trigger again, unless a command line could not repeat its input exactly."""
    schedule, value = facts.schedule, unpack_value(run.input)
    if schedule.record.status == "deleted" or not schedule.definition.capabilities.is_sent:
        return []
    if run.step_count:
        return [f"To run the steps that did not succeed again: {run_command('rerun', run.run_id)}"]
    if len(run.input or b"") > _MAX_INPUT_TO_PASTE_BYTES or json.loads(as_json(value)) != value:
        return []
    options = [] if run.input is None else [f"--input={as_json(value)}"]
    return [f"To run it again: {command('trigger', facts.key, *options)}"]


def _input(run: Run) -> str:
    return "" if run.input is None else f" with the input `{shortened(as_json(unpack_value(run.input)))}`"


def _opening(facts: Facts, run: Run) -> str:
    name, time = name_of(facts.key), local(facts.time, facts.timezone)
    by = f" by {run.by.requested_by}" if run.by and run.by.requested_by else ""
    if run.from_backfill:
        backfill_id = format_backfill_id(facts.key, run.suffix)
        return f"The backfill {backfill_id}{by} took up {time} at {facts.at(run.buffered_time)}."
    if run.from_rerun:
        return rerun_opening(facts, run)
    if run.manual:
        return f"{name} was triggered {time}{by}{_input(run)}."
    is_jittered = run.actual_time >= run.nominal_time + 1 and run.count == 1 and not facts.was_put_late
    jitter = f", which jitter moved to {facts.at(run.actual_time)}" * is_jittered
    return f"{name} {'is' if facts.time > facts.now else 'was'} due {time}{jitter}."


def _manual_runs(facts: Facts) -> list[str]:
    sentences = []
    for run in facts.manual_runs[-_MAX_MANUAL_RUNS_TOLD:]:
        state = f"is {run.state}" if run.is_open else ending_words(run.state)
        reason = f": {reason_words(run.reason)}" if run.reason else ""
        origin = _ORIGINS.get(run.suffix[0], "A trigger in that second")
        closed = f" at {facts.at(run.close_time)}" if run.close_time else ""
        sentences.append(f"{origin}{_input(run)}, {run.run_id}, {state}{closed}{reason}.")
    schedule, time = facts.schedule, facts.time
    for backfill in schedule.record.backfills:
        if backfill.cursor < time <= backfill.until and is_due(schedule.definition.times, time):
            backfill_id = format_backfill_id(facts.key, backfill.suffix)
            sentences.append(f"The backfill {backfill_id} has yet to reach it.")
    return sentences
