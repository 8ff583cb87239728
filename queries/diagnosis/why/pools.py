"""Explains a wait for a pool: what fills it, and how many tries come first."""

from ....messages.amounts import counted, format_duration
from ....messages.names import parent_id_of, schedule_key, split_key
from ....messages.pools import PoolEntry, PoolRecord
from ....rules.runs.model import Run
from ....rules.runs.pool_requests import NOTABLE_WAIT_SECONDS, pool_wait_seconds
from ..pool_limits import slots_of
from ..wording import command, excerpt, run_command
from .facts import Account, Facts
from .windows import window_ahead

_UNTAKEN_SECONDS = 15.0


def explain_pool_wait(facts: Facts, run: Run) -> Account:
    """Returns the account of a try that waits for its pool now."""
    pool, what = facts.pool, f"Try {run.current_try.number}" if run.earlier_tries else "It"
    opening = f"{what} has waited {format_duration(pool_wait_seconds(run, facts.now))} for {_named(run)}"
    if pool is None or pool.state == "deleted" or facts.waiters_ahead is None:
        return Account([f"{opening}, and is about to go on."])
    put = command("pool put", schedule_key(pool.namespace, pool.pool), "--slots", "N")
    if pool.state == "unknown":
        return Account([f"{opening}, which does not exist."], [f"Correct `pool`, or create it: {put}"])
    if slots_of(pool) == 0:
        return Account([f"{opening}, which has `slots = 0`."], [f"To let starts go again: {put}"])
    ahead = facts.waiters_ahead
    place = f"It comes after {counted(ahead, 'other waiter')}." if ahead else "It is next."
    sentences = [f"{opening}, {_limit(pool)}.", place, *window_ahead(facts, run)]
    return Account(sentences, [*_untaken_advice(pool, facts.now), pool_advice(facts, run)])


def pool_delay(run: Run) -> list[str]:
    """Tells of a wait for a pool that is over, if it was long enough to mention."""
    request = run.pool_request
    if request is None or request.granted_time is None:
        return []
    waited = request.granted_time - request.since
    what = f"Try {request.try_number}" if run.earlier_tries else "It"
    return [f"{what} waited {format_duration(waited)} for {_named(run)}."] * (waited >= NOTABLE_WAIT_SECONDS)


def blame_pool(facts: Facts, run: Run, holder: str) -> Account:
    """Explains a start that was dropped with the cause `pool`. `holder` names the run that had the slot."""
    if run.pool_request is not None:
        return Account([f"It was waiting for {_named(run)}."], [pool_advice(facts, run)])
    blocker = facts.blocker or run
    sentence = f"The slot was held by {holder}, which had to wait for {_named(blocker)}."
    return Account([sentence], [pool_advice(facts, blocker)])


def pool_advice(facts: Facts, run: Run) -> str:
    advice = "Raise the pool's limits, or this job's `priority`."
    if run.pool_request is None:
        return f"{advice} `dueline pool list` shows what waits."
    key = schedule_key(split_key(facts.key)[0], run.pool_request.pool)
    return f"{advice} To see what holds the pool: {command('pool show', key)}"


def _untaken_advice(pool: PoolRecord, now: float) -> list[str]:
    """Points to a holder that no worker has taken for a while, since higher limits would not help then."""
    for holder in pool.holders:
        if holder.state == "queued" and now - holder.since_time.timestamp() >= _UNTAKEN_SECONDS:
            why = run_command("why", holder.run_id)
            return [f"No worker has reported taking a start that the pool has let go. See why: {why}"]
    return []


def _holder(holder: PoolEntry) -> str:
    if holder.step is None:
        return holder.run_id
    return f"the step {excerpt(holder.step)} of {parent_id_of(holder.run_id)}"


def _limit(pool: PoolRecord) -> str:
    slots, rate = slots_of(pool), (pool.definition or {}).get("rate")
    if slots is not None and pool.in_use >= slots:
        holders = ", ".join(map(_holder, pool.holders))
        more = f" and {pool.in_use - len(pool.holders):,} more" * (pool.in_use > len(pool.holders))
        return f"whose {counted(slots, 'slot')} {'is' if slots == 1 else 'are'} held by {holders}{more}"
    if rate is not None:
        return f"which lets starts go at {excerpt(rate)}, and only as fast as workers take them"
    return "which has room, so its shard's node is late or missing"


def _named(run: Run) -> str:
    return f"the pool {excerpt(run.pool_request.pool)}" if run.pool_request else "a pool"
