"""Reads runs and their timers."""

from collections.abc import Iterable, Iterator

from ...messages.names import RunKey, parse_run_id, shard_of, split_step_suffix, step_suffix
from ...messages.states import OpenState
from ...rules.runs.due_time_status import status_of
from ...rules.runs.model import Run, with_steps
from ...rules.sla.model import NominalSpan
from ..database import Database
from ..records import unpack_run

_MAX_ROWS_IN_SPAN = 2_000
# Each may hold a result of 256 KiB.
_STEPS_A_READ = 128


class Ledger:
    def __init__(self, database: Database, shard_count: int) -> None:
        self._database = database
        self._shard_count = shard_count

    def load(self, run_ids: Iterable[str]) -> dict[str, Run]:
        """Returns the runs and the steps that have these ids."""
        parts, steps = [], []
        for key, nominal_time, suffix in filter(None, map(parse_run_id, run_ids)):
            if suffix and (step := split_step_suffix(suffix)):
                steps.append((nominal_time, key, *step))
            else:
                parts.append((nominal_time, key, suffix))
        rows = self._database.rows_for_each("run", parts)
        if steps:
            rows += self._database.rows_for_each("step_run", steps)
        return {run.run_id: run for run in (unpack_run(record) for (record,) in rows)}

    def with_steps(self, run: Run) -> Run:
        """Returns a run with its `step_runs` and their times. One without steps costs no read."""
        return with_steps(run, self._steps_of(run)) if run.step_count else run

    def _steps_of(self, run: Run) -> Iterator[Run]:
        key = run.run_id.rpartition("@")[0]
        for after in range(0, run.step_count, _STEPS_A_READ):
            yield from self._runs("steps_of_run", run.nominal_time, key, run.suffix, after, _STEPS_A_READ)

    def other_runs(self, key: str, limit: int) -> list[Run]:
        """Returns a schedule's open runs that are not among its active runs."""
        return self._runs("other_runs", shard_of(key, self._shard_count), key, limit)

    def last_automatic_by(self, key: str, time: int) -> list[Run]:
        """Returns the latest automatic run that is not after `time`, in a list of at most one."""
        return self._runs("last_automatic_run_by", key, time)

    def closed_automatic_after(self, key: str, time: int) -> list[Run]:
        """Returns the closed automatic runs after a time, except those that were skipped."""
        return self._runs("closed_automatic_runs_after", key, time)

    def dropped_behind(self, key: str, blocker: Run, since: float) -> list[Run]:
        """Returns the runs that were skipped or missed because of `blocker`, and closed after `since`."""
        runs = self._runs("runs_dropped_since", key, blocker.blocked_from, since)
        return [run for run in runs if run.blocked_by == blocker.run_id]

    def times_not_to_repeat(self, key: str, first: int, last: int) -> set[int]:
        """Returns the nominal times that have succeeded, have a run open, or were skipped on request."""
        times = {time for (time,) in self._database.rows("times_not_to_repeat", (key, first, last))}
        repaired = {
            run.nominal_time for run in self._runs("runs_maybe_repaired", key, first, last) if run.repair
        }
        return (times - repaired) | {
            time for time in repaired if status_of(self.at(key, time)) != "unsuccessful"
        }

    def at(self, key: str, time: int) -> list[Run]:
        """Returns all the runs of one nominal time."""
        return self._runs("runs_at_time", time, key)

    def in_spans(
        self, spans: Iterable[tuple[str, NominalSpan]]
    ) -> tuple[dict[str, dict[int, list[Run]]], dict[str, int]]:
        """Returns automatic and backfilled runs by schedule and nominal time. Where a span holds too many to
        read at once, the second result gives the nominal time up to which that schedule's are complete.
        """
        found: dict[str, dict[int, list[Run]]] = {}
        complete_until: dict[str, int] = {}
        short, rows = [], []
        for key, span in spans:
            if span.last - span.after == 1:
                short.append((key, *span, _MAX_ROWS_IN_SPAN))
                continue
            its_rows = self._database.rows("runs_in_span", (key, *span, _MAX_ROWS_IN_SPAN))
            if len(its_rows) == _MAX_ROWS_IN_SPAN:
                last = max(its_rows[0][1], its_rows[-1][1] - 1)
                complete_until[key] = min(last, complete_until.get(key, last))
            rows += its_rows
        rows += self._database.rows_for_each("runs_in_span", short)
        for key, nominal_time, record in dict.fromkeys(rows):
            run = unpack_run(record)
            found.setdefault(key, {}).setdefault(nominal_time, []).append(
                self.with_steps(run) if run.graph else run
            )
        return found, complete_until

    def to_wake(self, shard: int, until: float, limit: int) -> list[RunKey]:
        rows = self._database.rows("runs_to_wake", (shard, until, shard, until, limit))
        return [_run_key(*row[:-1]) for row in rows]

    def first_wake_time(self, shard: int) -> float | None:
        rows = self._database.rows("first_run_wake_time", (shard, shard))
        return min((time for (time,) in rows if time is not None), default=None)

    def in_state(self, shard: int, state: OpenState) -> list[RunKey]:
        return [_run_key(*row) for row in self._database.rows("open_runs_in_state", (shard, state) * 2)]

    def count_open(self, shard: int) -> dict[str, int]:
        return dict(self._database.rows("count_open_runs", (shard,)))

    def oldest_sent_time(self, shard: int, state: OpenState) -> float | None:
        time: float | None = self._database.rows("oldest_sent_time", (shard, state))[0][0]
        return time

    def _runs(self, name: str, *parameters: object) -> list[Run]:
        return [unpack_run(record) for (record,) in self._database.rows(name, parameters)]


def _run_key(key: str, nominal_time: int, suffix: str, position: int) -> RunKey:
    return RunKey(key, nominal_time, step_suffix(suffix, position) if position else suffix)
