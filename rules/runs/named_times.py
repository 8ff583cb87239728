"""Holds what the store knows of the due time that a `rerun` or a `skip` names."""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from msgspec import Struct

from ...messages.definition import Definition, TimeSpec
from ...messages.errors import Refusal
from ...messages.instants import format_instant
from ..times import timetable
from ..upstreams.readiness import Known
from .model import Run


class NamedTime(Struct, frozen=True):
    """One nominal time of one schedule, as it was read before the transition."""

    time: int
    # The schedule's times as they were then. They may have been edited since.
    times: TimeSpec
    runs: list[Run] = []  # its own rows, and the row of a range that includes it

    def runs_with(self, changed: Iterable[Run] = ()) -> list[Run]:
        """Returns the time's runs, oldest first, with those that the transition has made or changed."""
        by_id = {run.run_id: run for run in (*self.runs, *changed) if not run.step}
        is_due = timetable(self.times).next_after(self.time - 1) == self.time
        runs = [
            run
            for run in by_id.values()
            if run.nominal_time == self.time
            or (is_due and run.nominal_time < self.time <= (run.last_nominal_time or 0))
        ]
        return sorted(runs, key=lambda run: run.buffered_time)

    def check_is_due(self, present: TimeSpec, runs: Iterable[Run]) -> None:
        """Raises Refusal unless the time has a run of its own, was due then, or is due as things are now."""
        tables = timetable(self.times), timetable(present)
        was_due = any(table.next_after(self.time - 1) == self.time for table in tables)
        if was_due or any(not run.is_trigger for run in runs):
            return
        nearest = tables[0].previous_before(self.time), tables[0].next_after(self.time)
        listed = " and ".join(format_instant(time) for time in nearest if time is not None)
        hint = f"the nearest: {listed}" if listed else "it has none"
        raise Refusal(f"time: {format_instant(self.time)} is not one of the schedule's due times ({hint})")


class RepairSource(Protocol):
    """Where a transition finds the time that a command names, and the dependants of that time."""

    def asked_time(self, written: float | str, present: TimeSpec, now: float) -> int:
        """Returns the second that text such as "yesterday" means. Raises Refusal."""

    def named_time(self, key: str, time: int, present: TimeSpec | None) -> NamedTime:
        """Returns a time's rows as they were before the transition, with the times then in force.

        `present` stands for those if the schedule has yet to be stored.
        """

    def dependants(self, keys: Iterable[str]) -> Mapping[str, list[str]]: ...

    def known(self, keys: Collection[str]) -> Mapping[str, Known]: ...

    def definitions(self, keys: Iterable[str]) -> Mapping[str, Definition]:
        """Returns those of the live schedules."""
