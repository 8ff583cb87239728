"""Explains what a maintenance window has done, or will do, to a time."""

from ....messages.amounts import format_duration
from ....messages.instants import LATEST_INSTANT
from ....messages.names import schedule_key, split_key
from ....messages.states import FAILED_STATES
from ....rules.runs.model import Run
from ....rules.runs.windows import is_covered, is_held
from ....rules.sla.waivers import cover_of
from ....rules.windows import Cover
from ..run_times import ready_time, slot_time
from ..wording import command, excerpt
from .facts import Account, Facts


def explain_window(facts: Facts, run: Run) -> Account | None:
    """Returns the account of a start that a window holds or has dropped, and otherwise None."""
    if run.is_open and is_held(run):
        return _held(facts, run)
    if run.cause != "window" or run.state not in ("skipped", "missed"):
        return None
    window, closed = _named(run), facts.at(run.close_time or facts.now)
    if run.reason == "coalesced":
        sentence = f'It was skipped at {closed}: a newer time came during {window}, and `catchup = "latest"`'
        return Account([f"{sentence} runs only the newest."])
    if run.reason in ("overlap", "replaced", "buffer_overrun"):
        return None
    if run.state == "skipped":
        return Account([f'It was skipped for {window}, which has `during = "skip"`.'])
    limit = format_duration(facts.definition.catchup_window_seconds)
    sentence = f"It was missed at {closed}: {window} held it for longer than its catchup window of {limit}."
    return Account([sentence], ["If a late run is better than none, raise `catchup_window`."])


def window_delay(facts: Facts, run: Run) -> list[str]:
    """Tells of a window that held a run which has since gone on, or that ended its retries."""
    if is_held(run) or run.waited_for is None or run.waited_for.kind != "window":
        return []
    if _lost_its_retry(facts, run, run.waited_for.name):
        return [f'It was not tried again, because of {_named(run)}, which has `during = "skip"`.']
    waited = (slot_time(run) or run.desired_time) - ready_time(run)
    if waited > 0 and not run.was_deferred:
        return [f"It first waited {format_duration(waited)} for {_named(run)}."]
    return [f"It was held by {_named(run)}."]


def window_ahead(facts: Facts, run: Run) -> list[str]:
    """Tells a pool's waiter of a window that has begun since it passed the gate."""
    cover = _cover(facts)
    if cover is None or not is_covered(run) or not (spans := cover.period(facts.now).spans):
        return []
    window, end = excerpt(spans[0].name), _end(facts, cover, facts.now)
    return [f"Even if its turn comes, the maintenance window {window} lets nothing start before {end}."]


def coming_window(facts: Facts) -> list[str]:
    """Tells what a window will do to a time that has no row yet."""
    cover = _cover(facts)
    period = cover and cover.period(facts.time)
    if not (cover and period and period.spans):
        return []
    span = period.skipping or period.spans[0]
    opening = f"It falls in the maintenance window {excerpt(span.name)}"
    if period.skipping:
        return [f"{opening}, so it will be skipped."]
    if not facts.definition.capabilities.is_sent:
        return []
    return [f"{opening}, so it will not start before {_end(facts, cover, facts.time)}."]


def _held(facts: Facts, run: Run) -> Account:
    names, cover = [each.name for each in run.waiting_for], _cover(facts)
    what = f"Try {run.current_try.number}" if run.earlier_tries else "It"
    windows = f"window{'s' * (len(names) > 1)} {' and '.join(map(excerpt, names))}"
    if cover is None or not cover.period(facts.now).spans:
        return Account([f"{what} was held by the maintenance {windows}, and is about to go on."])
    sentence = f"{what} waits for the end of the maintenance {windows}, at {_end(facts, cover, facts.now)}."
    ending = command("window delete", schedule_key(split_key(facts.key)[0], names[0]))
    return Account([sentence], [f"If the maintenance is over, end the window now: {ending}"])


def _lost_its_retry(facts: Facts, run: Run, window: str) -> bool:
    """Says whether a run failed with tries left, and the window skipped starts afterwards."""
    has_tries_left = run.current_try.number < facts.run_definition.retry.tries
    if not (facts.windows and run.state in FAILED_STATES and has_tries_left):
        return False
    periods = facts.windows.named(split_key(facts.key)[0], window).periods(
        run.close_time or 0.0, facts.now, 2
    )
    return any(period.skipping for period in periods)


def _named(run: Run) -> str:
    if run.waited_for is None or run.waited_for.kind != "window":
        return "a maintenance window"
    return f"the maintenance window {excerpt(run.waited_for.name)}"


def _cover(facts: Facts) -> Cover | None:
    return cover_of(facts.windows, facts.key, facts.schedule.definition.labels)


def _end(facts: Facts, cover: Cover, time: float) -> str:
    return facts.at(min(cover.clear_time(time), LATEST_INSTANT))
