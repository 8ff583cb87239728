"""Explains a time that has no row in the ledger."""

from datetime import datetime

from msgspec.structs import replace

from ....definitions.asked_times import without_exclusions
from ....messages.amounts import counted, format_duration
from ....messages.diagnoses import Outcome
from ....messages.names import name_of
from ....rules.runs.due_time_status import deciding_run, status_of
from ....rules.runs.recovery import is_in_the_future
from ....rules.times import actual_time, holiday_on, timetable
from ..wording import RECOVER_ADVICE, local
from .facts import Account, Facts, is_due
from .inactive_schedule import explain_inactive
from .windows import coming_window

LATE_SCHEDULER_ADVICE = "Run `dueline doctor`, and look at the load on the node and on its store."

# A due time takes a moment to get its row.
_PROMPT_SECONDS = 5.0


def explain_no_run(facts: Facts) -> tuple[Outcome, Account]:
    record, revision = facts.schedule.record, facts.revisions.in_force
    name, time = name_of(facts.key), local(facts.time, facts.timezone)
    subject = f"{name} has no run for {time}."
    if made_up := deciding_run(facts.manual_runs):
        subject = f"{name} left {time} to a {'rerun' if made_up.from_rerun else 'backfill'}."
    if not is_due(facts.definition.times, facts.time):
        outcome, account = _not_due(facts)
    elif _is_behind_a_future_cursor(facts):
        outcome, account = "cursor_in_future", cursor_ahead(facts)
    elif revision is None:
        outcome, account = _before_history(facts)
    elif record.paused_until is not None and facts.time >= record.paused_until:
        return _not_yet(facts)
    elif not facts.revisions.generated:
        outcome = "paused" if revision.paused else "deleted" if revision.status == "deleted" else "exhausted"
        account = explain_inactive(facts, facts.revisions)
        if facts.time <= facts.now and record.status != "deleted":
            account.advice.extend(backfill_advice(facts))
    elif facts.time > record.cursor:
        return _not_yet(facts)
    else:
        outcome = "pruned"
        sentence = "It was due and was dealt with, but its row has passed the ledger's retention and is gone."
        account = Account([sentence], ["To keep rows for longer, raise the nodes' `--keep-runs`."])
    return outcome, Account([subject, *account.sentences], account.advice)


def backfill_advice(facts: Facts) -> list[str]:
    """Suggests a backfill of the time, unless it has been run again or that would do nothing."""
    record, latest = facts.schedule.record, facts.schedule.definition
    if status_of(facts.manual_runs) in ("succeeded", "open"):
        return []
    if record.status == "deleted" or not (latest.capabilities.is_sent and is_due(latest.times, facts.time)):
        return []
    what = "these times" if facts.run and facts.run.count > 1 else "this time"
    return [f"To run {what} now: {facts.backfill_command}"]


def cursor_ahead(facts: Facts) -> Account:
    cursor = facts.at(facts.schedule.record.cursor)
    sentence = f"The schedule's cursor is at {cursor}, in the future: a node's clock must have been ahead."
    return Account([sentence, "Nothing up to the cursor will be generated again."], [RECOVER_ADVICE])


def _is_behind_a_future_cursor(facts: Facts) -> bool:
    cursor, revisions = facts.schedule.record.cursor, facts.revisions
    was_created_in_the_future = not revisions.earlier and revisions.later[0].time > facts.now
    is_passed_over = facts.time > facts.now or was_created_in_the_future
    return is_in_the_future(cursor, facts.now) and facts.time <= cursor and is_passed_over


def _before_history(facts: Facts) -> tuple[Outcome, Account]:
    first = facts.revisions.later[0]
    if first.number > 1 and first.status != "deleted":
        sentence = f"The schedule's history before {facts.at(first.time)} has passed its retention."
        return "pruned", Account([sentence])
    if first.number > 1:
        sentence = f"The schedule had finished, and its history was pruned at {facts.at(first.time)}."
        return "pruned", Account([sentence])
    sentence = f"The schedule was not created until {facts.at(first.time)}."
    return "before_creation", Account([sentence], backfill_advice(facts))


def _not_yet(facts: Facts) -> tuple[Outcome, Account]:
    record, definition = facts.schedule.record, facts.definition
    name, due = name_of(facts.key), local(facts.time, facts.timezone)
    table = timetable(definition.times)
    actual = actual_time(facts.key, facts.time, definition.jitter_seconds, table)
    jitter = [f"Jitter holds it back until {facts.at(actual)}."] * (actual > facts.time)
    if facts.time > facts.now:
        sentences = [f"{name} is due {due}, in {format_duration(facts.time - facts.now)}.", *jitter]
        sentences += coming_window(facts)
        if definition.remaining_actions is not None:
            left = definition.remaining_actions - record.actions_used
            if table.count_between(record.cursor, facts.time) > left:
                runs = counted(left, "run")
                sentences.append(f"It may not get that far: `remaining_actions` leaves {runs}.")
        return "future", Account(sentences)
    if actual > facts.now:
        return "held_by_jitter", Account([f"{name} was due {due}.", *jitter])

    late = facts.now - actual
    overdue = f"It is {format_duration(late)} overdue"
    sentences, advice = [f"{name} was due {due}, and its start has not been generated yet."], []
    if not facts.shard_is_owned:
        sentences.append(f"{overdue}, since no live node owns its shard, {facts.shard}.")
        advice.append("Start a node, or see in the logs of those that run why they do not take the shard.")
    elif record.catch_up_overflows:
        sentences.append("A catch-up has filled the buffer. It will get its start as the earlier ones run.")
        sentences += coming_window(facts)
    elif late >= _PROMPT_SECONDS:
        sentences.append(f"{overdue}: the scheduler is late, and the job is not at fault.")
        advice.append(LATE_SCHEDULER_ADVICE)
    if late > definition.catchup_window_seconds:
        sentences.append("It is past its catchup window, so it will be recorded as missed.")
    return "overdue", Account(sentences, advice)


def _not_due(facts: Facts) -> tuple[Outcome, Account]:
    spec, time = facts.definition.times, facts.time
    bare = without_exclusions(spec)
    outcome: Outcome
    if not (spec.cron or spec.every_seconds or spec.calendar or spec.at):
        outcome, sentence = "never_due", "The schedule has no times: it runs only when triggered."
    elif not is_due(bare, time) and not is_due(replace(spec, skip=(), start=None, end=None), time):
        outcome, sentence = "never_due", "That is not one of its due times."
    elif spec.start is not None and time < spec.start:
        outcome, sentence = "before_start", f"That is before its `start`, {facts.at(spec.start)}."
    elif spec.end is not None and time > spec.end:
        outcome, sentence = "after_end", f"That is after its `end`, {facts.at(spec.end)}."
    elif is_due(replace(bare, skip=spec.skip), time):
        if holiday := holiday_on(spec.holidays, datetime.fromtimestamp(time, timetable(spec).zone).date()):
            outcome, sentence = "excluded", f"That day is {holiday}, so `holidays` excludes it."
        else:
            outcome, sentence = "excluded", "Its `holidays` change the count of that month's business days."
    else:
        outcome, sentence = "excluded", "Its times include that one, but `skip` excludes it."

    sentences, advice, table = [sentence], [], timetable(spec)
    nearest = [facts.at(t) for t in (table.previous_before(time), table.next_after(time)) if t is not None]
    if nearest:
        verb = "times are" if nearest[1:] else "time is"
        sentences.append(f"The nearest due {verb} {' and '.join(nearest)}.")
    if is_due(facts.schedule.definition.times, time):
        sentences.append("That goes by the definition in force then. The present one does include the time.")
        advice += backfill_advice(facts)
    return outcome, Account(sentences, advice)
