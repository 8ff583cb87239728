"""Puts the ledger's codes into words. JSON, CSV and metrics keep the codes, and text for people has these."""

# Each follows "skipped:" or "missed:".
REASON_WORDS: dict[str, str] = {
    "overlap": "overlap",
    "replaced": "a newer start replaced it",
    "coalesced": "only the latest time is caught up",
    "paused": "the schedule was paused",
    "exhausted": "no actions remained",
    "deleted": "the schedule was deleted",
    "recovered": "the store was restored",
    "not_buffered": "the scheduler reached it too late",
    "buffer_expired": "it waited too long to start",
    "buffer_overrun": "too many starts were waiting",
    "not_picked_up": "no worker took it in time",
    "window": "a maintenance window",
    "by_request": "on request",
    "upstream_failed": "a step before it failed",
    "not_needed": "not needed",
    "withdrawn": "an edit withdrew it",
    "upstream_timeout": "its upstream did not succeed in time",
}
# Each follows "cause:".
CAUSE_WORDS: dict[str, str] = {
    "previous_run": "an earlier run",
    "late_callback": "a late completion",
    "scheduler_delay": "a late scheduler",
    "no_worker": "no worker",
    "broker": "the broker",
    "job_slow": "a slow job",
    "job_failed": "a failure or stop",
    "window": "a maintenance window",
    "upstream": "an upstream",
    "pool": "a pool",
}
_ENDINGS = {"succeeded": "succeeded", "failed": "failed", "timed_out": "timed out"}


def words(code: str) -> str:
    """Returns a state, a phase or a finding's code with spaces. It also serves for a newer node's codes."""
    return code.replace("_", " ")


def reason_words(reason: str) -> str:
    return REASON_WORDS.get(reason) or words(reason)


def cause_words(cause: str) -> str:
    return CAUSE_WORDS.get(cause) or words(cause)


def state_words(state: str, reason: str | None = None) -> str:
    """Returns "timed out", or "missed: no worker took it in time"."""
    return f"{words(state)}: {reason_words(reason)}" if reason else words(state)


def ending_words(state: str) -> str:
    """Returns how a run ended, to follow its name: "failed", "timed out" or "was lost"."""
    return _ENDINGS.get(state) or f"was {words(state)}"
