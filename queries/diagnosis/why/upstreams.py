"""Explains a wait for upstreams: which due times it lacks, what has become of those, and how it ends."""

import math

from ....messages.amounts import counted, format_duration
from ....messages.instants import LATEST_INSTANT, format_instant
from ....messages.plain_words import ending_words, reason_words
from ....rules.runs.model import Run
from ....rules.runs.upstream_gate import is_held, wait_end_under
from ....rules.upstreams.periods import name_beside
from ..run_times import ready_time, slot_time
from ..wording import command, why_command
from .facts import Account, Facts, Gap

_MAX_GAPS_TOLD = 3


def first_gaps(run: Run | None) -> list[tuple[str, int | None]]:
    """Returns the first due time that a start lacks or lacked, for each of the first few upstreams."""
    wait = run.upstream_wait if run and is_held(run) else None
    return (
        [(each.key, each.gap) for each in wait.progress if each.is_blocked][:_MAX_GAPS_TOLD] if wait else []
    )


def explain_upstream(facts: Facts, run: Run) -> Account | None:
    """Returns the account of a start that upstreams hold or have made miss its time, and otherwise None."""
    closed = facts.at(run.close_time or facts.now)
    if run.is_open and is_held(run):
        waited = format_duration(max(0.0, facts.now - ready_time(run)))
        opening, closing = f"It has waited {waited} for {_awaited(run)}.", [_how_it_ends(facts, run)]
    elif run.reason == "upstream_timeout":
        opening, closing = f"It was missed at {closed}, when its wait for {_awaited(run)} timed out.", []
    elif (run.reason, run.cause) == ("buffer_expired", "upstream"):
        sentence = f"It was missed at {closed}: its upstreams succeeded only after its catchup window."
        return Account([sentence], ["If a late run is better than none, raise `catchup_window`."])
    else:
        return None
    sentences = [_gap_sentence(facts, gap, "needs" if run.is_open else "needed") for gap in facts.gaps]
    advice = [each for gap in facts.gaps[:1] for each in _fate(gap, facts.now)[1]]
    if not run.is_open:
        advice.append(
            'To wait longer, raise `upstream_timeout`; to go without, set `on_upstream_timeout = "run"`.'
        )
    return Account([opening, *sentences, *closing], advice)


def upstream_delay(facts: Facts, run: Run) -> list[str]:
    """Tells of a wait for upstreams that is over, and of what the run went without."""
    if missing := run.upstream_wait.missing if run.upstream_wait else ():
        key, time = missing[0]
        first = name_beside(facts.key, key) + ("" if time is None else f", due {facts.at(time)}")
        more = f", and {counted(len(missing) - 1, 'other due time')}" * (len(missing) > 1)
        return [f"Its wait for upstreams timed out, so it went without {first}{more}."]
    if is_held(run) or run.waited_for is None or run.waited_for.kind != "upstream":
        return []
    upstream = f"its upstream {run.waited_for.name}"
    waited = (slot_time(run) or run.desired_time) - ready_time(run)
    if waited > 0 and not (run.was_deferred or run.manual):
        return [f"It first waited {format_duration(waited)} for {upstream}."]
    return [f"It was held until {upstream} had succeeded."]


def _awaited(run: Run) -> str:
    names = [each.name for each in run.waiting_for]
    more = f" and {len(names) - _MAX_GAPS_TOLD:,} more" * (len(names) > _MAX_GAPS_TOLD)
    return f"its upstream{'s' * (len(names) > 1)} {', '.join(names[:_MAX_GAPS_TOLD])}{more}"


def _how_it_ends(facts: Facts, run: Run) -> str:
    definition = facts.schedule.definition
    end = wait_end_under(definition, run, run.upstream_wait) if run.upstream_wait else math.inf
    if end > LATEST_INSTANT:
        return "The wait has no limit."
    if end <= facts.now:
        return "The wait is over once the upstream's node has shown that no success is on its way."
    fate = "start all the same" if definition.on_upstream_timeout == "run" else "be missed"
    return f"If it is still waiting at {facts.at(end)}, it will {fate}."


def _gap_sentence(facts: Facts, gap: Gap, verb: str) -> str:
    name, words = name_beside(facts.key, gap.key), _fate(gap, facts.now)[0]
    if gap.time is None:
        return f"The upstream {name} {words}."
    return f"It {verb} the run of {name} due {facts.at(gap.time)}, which {words}."


def _fate(gap: Gap, now: float) -> tuple[str, list[str]]:
    """Returns words on what has become of the upstream's due time, and advice."""
    key, time, upstream, run = gap
    if upstream is None:
        return "does not exist", ["Correct `after`, or put that schedule."]
    if time is None:
        advice = "A trigger never counts, so give the upstream a due time no later than this one."
        return "has no due time to match", [advice]
    record, why = upstream.record, f"See what became of that run: {why_command(key, time)}"
    if run is not None:
        if run.is_open:
            return f"is {run.state}", [f"See how far that run is: {why_command(key, time)}"]
        if run.state == "succeeded" or run.skip_time is not None:
            return f"has since {'been skipped' if run.skip_time else 'succeeded'}", []
        words = ending_words(run.state) + (f": {reason_words(run.reason)}" if run.reason else "")
        return words, [why, _release_advice(key, time)]
    if record.status == "deleted":
        advice = "Take it out of `after`, or put that schedule again and backfill it."
        return "will not run, since that schedule has been deleted", [advice]
    if time > now:
        return "is still to come", []
    if record.status == "active" and time > record.cursor:
        return "the scheduler has yet to reach", [why]
    words = "is not in the ledger"
    if not upstream.history.era_at(time).existed:
        words = "was before that schedule was created"
    elif record.paused and time > record.cursor:
        words = "fell in that schedule's pause"
    return words, [why, _release_advice(key, time)]


def _release_advice(key: str, time: int) -> str:
    rerun, skip = (command(verb, key, format_instant(time)) for verb in ("rerun", "skip"))
    return f"To run that time: {rerun}. To go on without it: {skip}"
