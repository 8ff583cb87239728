"""The fenced commit: a shard's changes are written only while its fence holds."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import astuple

from ..database import Database
from .rows import Changes
from .writes import Fence, ShardWrite


def commit(database: Database, writes: Sequence[ShardWrite]) -> list[Fence]:
    """Commits each write whose fence holds, and returns the other fences.

    Each write is atomic by itself, so after an error some may have committed and others not. They share a
    transaction here only so that they share its wait for the disk.
    """
    with database.writing():
        shards = sorted(write.fence.shard for write in writes)
        current = {Fence(*row) for row in database.rows_for_keys("fences", shards)}
        changes = _joined([write.changes for write in writes if write.fence in current])
        # Removals come first, since what replaces a row may have the same key.
        _remove(database, changes)
        _write(database, changes)
    return [write.fence for write in writes if write.fence not in current]


def _joined(shards: Sequence[Changes]) -> Changes:
    if len(shards) == 1:
        return shards[0]
    return Changes(*(list(chain(*lists)) for lists in zip(*map(astuple, shards), strict=True)))


def _remove(database: Database, changes: Changes) -> None:
    for name, keys in (
        ("remove_later_runs", changes.resets),
        ("remove_later_steps", changes.resets),
        ("remove_later_violations", changes.resets),
        ("remove_later_tallies", changes.resets),
        ("remove_later_troubles", changes.resets),
        ("remove_all_revisions", [(key,) for key in changes.keys_losing_revisions]),
        ("remove_labels", [(key,) for key in changes.keys_losing_labels]),
        ("remove_dependencies", changes.keys_losing_dependencies),
        ("remove_revisions", changes.removed_revisions),
        ("remove_runs", changes.removed_runs),
        ("remove_steps", changes.runs_losing_steps),
        ("remove_violations", changes.removed_violations),
        ("remove_tallies", changes.removed_tallies),
        ("remove_replies", changes.removed_replies),
        ("remove_dirty_marks", changes.removed_dirty_marks),
        ("remove_ancestor_marks", changes.keys_with_new_forecasts),
        ("remove_latest_starts", changes.keys_with_new_forecasts),
        ("remove_notices", changes.removed_notices),
        ("remove_troubles", changes.removed_troubles),
        ("remove_history", changes.removed_history),
        ("remove_window_revisions", changes.removed_windows),
        ("remove_pool_grants", changes.removed_pool_grants),
        ("remove_pool_waiters", changes.removed_pool_waiters),
    ):
        if keys:
            database.remove_rows(name, keys)


def _write(database: Database, changes: Changes) -> None:
    def write(name: str, rows: Sequence[Struct], *, by_key: bool = False) -> None:
        if rows:
            # In the order of the primary key, each row lands on the page of the one before.
            values = sorted(map(astuple, rows)) if by_key else list(map(astuple, rows))
            database.write_rows(name, values, columns=", ".join(rows[0].__struct_fields__))

    write("put_schedules", changes.schedules, by_key=True)
    write("advance_schedules", changes.schedule_advances, by_key=True)
    write("set_schedule_records", changes.schedule_records, by_key=True)
    write("add_revisions", changes.revisions, by_key=True)
    write("add_labels", changes.labels)
    write("add_dependencies", changes.dependencies, by_key=True)
    write("put_runs", changes.runs, by_key=True)
    write("put_step_runs", changes.step_runs, by_key=True)
    write("put_replies", changes.replies, by_key=True)
    write("add_dirty_marks", changes.dirty_marks)
    write("put_deadline_records", changes.deadlines)
    write("add_ancestor_marks", changes.ancestor_marks, by_key=True)
    write("add_latest_starts", changes.latest_starts, by_key=True)
    write("put_violations", changes.violations)
    write("add_tallies", changes.tallies)
    write("put_troubles", changes.troubles, by_key=True)
    write("add_notices", changes.notices)
    write("add_history", changes.history)
    write("put_metadata", changes.metadata)
    write("add_window_revisions", changes.windows)
    write("put_window_versions", changes.window_versions)
    write("put_pools", changes.pools)
    write("add_pool_grants", changes.pool_grants)
    write("add_pool_waiters", changes.pool_waiters, by_key=True)
