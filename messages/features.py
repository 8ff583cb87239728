"""Feature levels, which keep what one release adds away from nodes that cannot read it.

A feature is refused while a node of a lower level is live. Once it has been used, the store refuses such
nodes. So whatever would make an older node fail or decide wrongly needs an entry in `FEATURES`: a key or
a value of a definition, a command, or an option of one.
"""

from collections.abc import Callable
from typing import NamedTuple

from .commands import Backfill, Change, Pause, PoolCommand, PutSchedule, Rerun, Skip, WindowCommand
from .definition import NO_DEFINITION, Definition

# The first release knows nothing of levels, and counts as 1.
LEVEL = 2


class Feature(NamedTuple):
    level: int
    # As a user writes it. Refusals quote it.
    name: str
    # Takes a command and its definition, which is the default one unless the command is a put. It may not
    # go by a put's name or input, since puts that differ only in those are checked once.
    is_used: Callable[[Change, Definition], bool]
    # The new keys, values, reasons and tags that are stored or sent only once the feature has been used,
    # with spaces between them.
    brings: str = ""


FEATURES = (
    Feature(2, 'catchup = "each"', lambda _, definition: definition.catchup == "each", brings="each"),
    Feature(
        2,
        'dialect = "eventbridge"',
        lambda _, definition: definition.times.dialect == "eventbridge",
        brings="eventbridge",
    ),
    Feature(
        2, 'dialect = "spring"', lambda _, definition: definition.times.dialect == "spring", brings="spring"
    ),
    Feature(
        2, "if_absent", lambda put, _: isinstance(put, PutSchedule) and put.if_absent, brings="if_absent"
    ),
    Feature(
        2,
        "withdraw",
        lambda put, _: isinstance(put, PutSchedule) and put.withdraw,
        brings="withdraw withdrawn",
    ),
    Feature(
        2,
        "steps",
        lambda _, definition: bool(definition.steps),
        brings="""
            steps after when succeeded finished failed upstream_failed not_needed task queue input
            protocol dueline celery send watch encoding msgpack json timeout_seconds
            heartbeat_timeout_seconds claims retry
            previous_run late_callback scheduler_delay no_worker broker job_slow job_failed
        """,
    ),
    Feature(
        2,
        "after",
        lambda command, definition: (
            bool(definition.after) or (isinstance(command, Backfill) and command.ignore_upstream)
        ),
        brings="""
            upstream upstream_timeout upstream_timeout_seconds on_upstream_timeout miss run
            schedule namespace match all latest offset_seconds ignore_upstream watch_upstream upstream_changed
        """,
    ),
    Feature(
        2,
        "pool",
        lambda command, definition: definition.pool is not None or isinstance(command, PoolCommand),
        brings="""
            pool priority slot put_pool delete_pool pool_changed pool_granted queue_question queue_answer
            waiting holding ended
        """,
    ),
    Feature(
        2,
        "windows",
        lambda command, _: isinstance(command, WindowCommand),
        brings="window put_window delete_window windows_changed definition request_id defer skip",
    ),
    Feature(
        2,
        "until",
        lambda command, _: isinstance(command, Pause) and command.until is not None,
        brings="until",
    ),
    Feature(
        2,
        "rerun",
        lambda command, _: isinstance(command, Rerun),
        brings="rerun time run_id steps downstream namespaces dry_run follow_rerun",
    ),
    Feature(2, "skip", lambda command, _: isinstance(command, Skip), brings="skip by_request"),
)


def newest_feature(command: Change, definition: Definition | None) -> Feature | None:
    """Returns the feature of the highest level that a command uses, if it uses any."""
    used = [feature for feature in FEATURES if feature.is_used(command, definition or NO_DEFINITION)]
    return max(used, key=lambda feature: feature.level, default=None)
