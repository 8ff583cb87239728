"""Explains that a schedule was paused, exhausted or deleted."""

from itertools import takewhile

from ....messages.amounts import counted
from ....rules.runs.model import Revision
from ..wording import command, excerpt
from .facts import Account, Facts, Revisions


def explain_inactive(facts: Facts, revisions: Revisions) -> Account:
    """Tells since when and why the revision in force was not active, and what ended that."""
    revision = revisions.earlier[0]
    if revision.paused:
        return _pause(facts, revisions)
    # An edit begins a new revision with the same status, so the first of those says since when.
    first = list(takewhile(lambda other: other.status == revision.status, revisions.earlier))[-1]
    if revision.status == "deleted":
        sentences = [f"The schedule was deleted at {facts.at(first.time)}{_by(first)}{_note(revision)}."]
        if revisions.later:
            return Account([*sentences, f"It was created again at {facts.at(revisions.later[0].time)}."])
        return Account(sentences, ["To bring it back, apply its definition again."])
    limit = facts.definition.remaining_actions
    allowance = "its runs" if limit is None else f"the {counted(limit, 'run')}"
    sentence = f"By {facts.at(first.time)} the schedule had used {allowance} that `remaining_actions` allows."
    is_still = facts.schedule.record.status == "exhausted"
    return Account([sentence], ["To let it run again, change or remove `remaining_actions`."] * is_still)


def _pause(facts: Facts, revisions: Revisions) -> Account:
    revision = revisions.earlier[0]
    first = list(takewhile(lambda other: other.paused, revisions.earlier))[-1]
    since = facts.at(first.time)
    if first.status == "paused_on_failure":
        sentences = [f"The schedule paused itself at {since}, under `pause_on_failure`: {first.note}."]
    elif first.definition_revision == first.number:
        sentences = [f"The schedule was paused at {since} by its definition, which set `paused = true`."]
        sentences += [f"That was put{_by(first)}."] if first.by else []
    else:
        sentences = [
            f"The schedule was paused at {since} by {first.by or 'a `pause` command'}{_note(first)}."
        ]
    if revision.note != first.note and revision.note:
        later = list(takewhile(lambda other: other.note == revision.note, revisions.earlier))[-1]
        sentences.append(f"A later `pause`{_by(later)} left the note {excerpt(revision.note)}.")

    end = revisions.end_of_pause
    if end is not None and end.ends_timed_pause:
        return Account([*sentences, f"The pause reached its end at {facts.at(end.time)}."])
    if end is not None:
        verb = "deleted" if end.status == "deleted" else "resumed"
        return Account([*sentences, f"It was {verb} at {facts.at(end.time)}{_by(end)}{_note(end)}."])
    if not facts.schedule.record.paused:
        return Account(sentences)
    advice = f"Resume it with {command('resume', facts.key)}. With --catch-up, the paused times run too."
    until = facts.schedule.record.paused_until
    return Account(
        [*sentences, f"It is still paused{f', until {facts.at(until)}' if until else ''}."], [advice]
    )


def _by(revision: Revision) -> str:
    return f" by {revision.by}" if revision.by else ""


def _note(revision: Revision) -> str:
    return f", with the note {excerpt(revision.note)}" if revision.note else ""
