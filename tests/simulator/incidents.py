"""Checks a seed's incidents: against the ledger, against the store's records, and as a pager sees them."""

import itertools
import math
from collections import defaultdict
from datetime import datetime

from dueline.rules.runs.model import Run
from tests.rules.paging.helpers import Notify
from tests.simulator.stage import BrokenPromise

_PROMISE = "each failure streak has one recovery"
_ROUNDING_SECONDS = 0.001


def streaks_by_key(notices: list[dict]) -> dict[str, list[list[dict]]]:
    """Returns each incident key's streaks, oldest first. Checks that each opens once and closes once."""
    in_order = {(n["incident"]["key"], n["incident"]["sequence"]): n for n in notices if n["incident"]}
    by_key = defaultdict(list)
    for (key, sequence), notice in sorted(in_order.items()):
        first, streaks = notice["incident"]["first_sequence"], by_key[key]
        is_open = bool(streaks) and streaks[-1][-1]["incident"]["open"]
        if is_open and first == streaks[-1][0]["incident"]["sequence"]:
            streaks[-1].append(notice)
        elif not is_open and first == sequence:
            streaks.append([notice])
        elif is_open or first or notice["type"] == "RUN_RECOVERED":
            raise BrokenPromise(_PROMISE, f"{key}: out of place: {notice['message']}")
    return by_key


def check_against_ledger(
    streaks: list[list[dict]], runs: list[Run], steps: dict[str, dict[str, Run]]
) -> None:
    """A success ends a streak, and nothing else but a deletion does. It needs clocks that never jumped."""
    successes = [run for run in runs if run.state in ("succeeded", "sent")]
    for streak in streaks:
        last = streak[-1]
        times = [_sent_time(notice) for notice in streak] + [math.inf] * last["incident"]["open"]
        if "schedule.paused" not in last["incident"]["kinds"]:
            for (after, before), run in itertools.product(itertools.pairwise(times), successes):
                if (
                    after + _ROUNDING_SECONDS < run.dispatch_time
                    and _applied_time(run, steps) < before - _ROUNDING_SECONDS
                ):
                    raise BrokenPromise(_PROMISE, f"{run.run_id} succeeded, and the streak went on")
        if last.get("resolution") == "succeeded":
            ends = {
                n["run_id"]: datetime.fromisoformat(n["close_time"]).timestamp()
                for n in streak
                if "run_id" in n
            }
            latest = max(ends.values()) - _ROUNDING_SECONDS
            if not any(
                run.run_id in ends or max(run.close_time, run.dispatch_time) >= latest for run in successes
            ):
                raise BrokenPromise(_PROMISE, f"nothing succeeded before: {last['message']}")


def check_pages(notices: list[dict], open_keys: set[str]) -> None:
    """With the notices as they came, copies and all, a pager ends with just what the store has open.

    An incident of a pipeline may be listed in another's, which then stays open for it.
    """
    notify = Notify()
    for notice in notices:
        notify.take(notice)
        notify.advance(60)  # too far apart for a summary
    notify.advance(600)
    if any(
        group.news_time for target in notify.paging.state.targets.values() for group in target.groups.values()
    ):
        notify.advance(300)  # a reminder has just moved an incident, whose listing follows in this time
    paged = {key for _, key in notify.open}
    listings = {
        (page.incident, key)
        for _, page in notify.told
        for key in open_keys - paged
        if page.incident in paged
        and key.removeprefix("default/").rpartition("#")[0] in page.notice.get("dependants", ())
    }
    if paged | {key for _, key in listings} != open_keys | {key for key, _ in listings}:
        raise BrokenPromise(_PROMISE, f"a pager has {sorted(paged)} open, and the store {sorted(open_keys)}")


def _sent_time(notice: dict) -> float:
    return notice["incident"]["sequence"] / 1e6


def _applied_time(run: Run, steps: dict[str, dict[str, Run]]) -> float:
    """Returns when the node took in the success. The ledger does not say when it took in a confirm."""
    if run.state == "sent":
        return math.inf
    rows = steps.get(run.run_id, {}).values() or [run]
    # The steps that a rerun keeps have their old times.
    return max(run.dispatch_time, *(row.current_try.completion_time or row.close_time for row in rows))
