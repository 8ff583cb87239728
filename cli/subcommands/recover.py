"""`dueline recover`: repairs a store after a restore, or after a clock that ran ahead."""

import contextlib
import time
from datetime import datetime
from typing import Annotated

from ...messages.errors import Refusal
from ...messages.instants import format_instant, parse_instant
from ...node.recovery import NODE_NAME, recover_store
from ...store.opening import open_database, sqlite_path
from ...store.store import Store
from ..failures import reported_failures
from ..options import DEFAULT_STORE, JsonOption, StoreOption, option, switch
from ..output import print_json


def recover(
    from_time: Annotated[
        str | None,
        option(
            "--from",
            "TIME",
            'When the lost store last worked, with its offset, or "now". Only later times will run.',
        ),
    ] = None,
    cursors_only: Annotated[
        bool,
        switch(
            "--cursors-only",
            "After a clock that ran ahead: bring back cursors in the future, and leave other schedules.",
        ),
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Make a restored store go on from TIME without repeating work, or bring cursors back from the future."""
    with reported_failures():
        if cursors_only == (from_time is not None):
            raise Refusal(
                "give exactly one of --from TIME, after a restore, and --cursors-only, after a wrong clock"
            )
        seconds = time.time() if from_time is None else _read_time(from_time)
        if (path := sqlite_path(store)) and not path.exists():
            raise Refusal(f"--store: there is no file {path}")
        with contextlib.closing(open_database(store, NODE_NAME)) as database:
            # Opening it as a store would create the tables, and a restore into it would then fail.
            if not database.rows("has_store"):
                raise Refusal("--store: this database holds no store; restore the backup into it first")
            summary = recover_store(Store(database), seconds, cursors_only=cursors_only)
    if as_json:
        print_json({"from": format_instant(seconds), **summary._asdict()})
        return
    if cursors_only and not summary.schedules:
        print("No cursor is in the future by this machine's clock, so no schedule has changed.")
        return
    print(f"{summary.schedules:,} schedules go on from {format_instant(seconds)}.")
    for count, what in (
        (summary.due_times_in_gap, 'due times of the gap are recorded as "skipped: recovered"'),
        (summary.runs_closed, "runs that were open are closed"),
        (
            summary.backfills_dropped,
            "backfills that were under way are dropped; send them again if they had not finished",
        ),
        (summary.cursors_reset, "cursors came back from the future"),
    ):
        if count:
            print(f"{count:,} {what}.")


def _read_time(text: str) -> float:
    if text.strip().lower() == "now":
        return time.time()
    # A guess at the zone could repeat, or drop, hours of work.
    with contextlib.suppress(ValueError, Refusal):
        if text.isdigit() or datetime.fromisoformat(text.strip().upper()).tzinfo:
            return parse_instant(int(text) if text.isdigit() else text)
    raise Refusal(
        '--from: expected a time with its offset, such as "2030-01-31T08:00:00Z", Unix seconds, or "now"'
    )
