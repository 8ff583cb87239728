"""Checks starts against the maintenance windows, and that a pause with an end ends only itself."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

import msgspec

from dueline.rules.runs.model import Run
from dueline.store.records import unpack_window_revision
from dueline.store.shard.rows import Changes
from tests.simulator.ledger import Change, Ledger, is_trigger, key_of, try_of, waits_for
from tests.simulator.producers import Plan
from tests.simulator.shared_limits import Shared
from tests.simulator.stage import BrokenPromise, Stage

_PAUSE = "a pause with an end ends only itself"


class Term(NamedTuple):
    """One definition of a window, from its put until the next command."""

    window: Shared
    definition: dict
    since: float
    # The latest that the clock had ever read when it was stored, and when the next command was.
    stored_time: float
    until: float = math.inf
    replaced_time: float = math.inf

    def covers(self, namespace: str, labels: dict) -> bool:
        return (
            namespace == self.window.namespace and self.definition.get("labels", {}).items() <= labels.items()
        )

    def end_of_span_at(self, time: float) -> float | None:
        """Returns when the span that holds `time` is to end, whatever command has cut it short."""
        definition = self.definition
        start = (
            time - time % 60
            if "cron" in definition
            else datetime.fromisoformat(definition["start"]).timestamp()
        )
        end = start + definition["duration"]
        return end if max(start, self.since) <= time < end else None

    def holds(self, time: float) -> bool:
        return time < self.until and self.end_of_span_at(time) is not None


class WindowChecks:
    def __init__(
        self, stage: Stage, ledger: Ledger, plans: Mapping[str, Plan], windows: list[Shared]
    ) -> None:
        self._stage = stage
        self._ledger = ledger
        self._plans = plans
        self._windows = {window.key: window for window in windows}
        self.terms: list[Term] = []
        # The names of the windows that have held or skipped each run or step.
        self.holds: defaultdict[str, set[str]] = defaultdict(set)
        # When each row that a window holds was last written.
        self._held_since: dict[str, float] = {}
        # Its schedule's labels when each try was first ordered.
        self._labels: dict[tuple[str, int], dict] = {}
        self._resumes: Counter[str] = Counter()
        self._seen_revisions: defaultdict[str, int] = defaultdict(lambda: 1)

    def on_rows(self, rows: Changes) -> None:
        for row in rows.windows:
            revision, latest = unpack_window_revision(row.record), self._stage.latest_reading
            window = self._windows[f"{revision.namespace}/{revision.name}"]
            self.terms = [
                term._replace(
                    until=min(term.until, revision.time), replaced_time=min(term.replaced_time, latest)
                )
                if term.window is window
                else term
                for term in self.terms
            ]
            if revision.definition:
                place = int(msgspec.msgpack.decode(revision.definition.source)["description"])
                self.terms.append(Term(window, window.definitions[place], revision.time, latest))
            self._stage.note("window: changed", window.key, revision.definition and place)
        for key in dict.fromkeys(row.key for row in rows.revisions):
            self._check_resumes(self._plans[key])

    def on_commit(self, changes: list[Change]) -> None:
        for change in changes if self._windows else ():
            before, run = change
            if change.sends_a_try:
                self._labels[try_of(run)] = self._ledger.definition(key_of(run))["labels"]
            if (since := self._held_since.pop(run.run_id, None)) is not None:
                self._note_unseen_holds(run, since)
            if waits_for(run, "window"):
                self._held_since[run.run_id] = self._stage.turn_time
            is_newly_held = set(waits_for(run, "window")) - set(waits_for(before, "window") if before else ())
            if is_newly_held or (
                change.closes and run.reason == "window" and not self._ledger.has_steps(run)
            ):
                self._check_hold(run)

    def on_first_publication(self, run: Run, try_number: int) -> None:
        """A window counts once its put has been answered, and by both the right time and the node's own."""
        stage, plan = self._stage, self._plans[key_of(run)]
        for term in self.terms:
            end = term.end_of_span_at(stage.turn_time)
            is_sure = (
                term.definition is term.window.in_force
                and term.until == math.inf
                and end is not None
                and stage.latest_reading < end
            )
            if (
                is_sure
                and self._covers_now(term, run)
                and term.covers(plan.namespace, self._labels[run.run_id, try_number])
            ):
                if not is_trigger(run):
                    raise BrokenPromise(
                        "no start is sent inside a window", f"{run.run_id}, in {term.window.key}"
                    )
                stage.note("window: a trigger passes", run.run_id)

    def is_in_force_for(self, run: Run) -> bool:
        return any(term.holds(self._stage.clock.now) and self._covers_now(term, run) for term in self.terms)

    def _covers_now(self, term: Term, run: Run) -> bool:
        return term.covers(self._plans[key_of(run)].namespace, self._ledger.definition(key_of(run))["labels"])

    def _note_unseen_holds(self, run: Run, since: float) -> None:
        """Notes the windows that began over a held run while its shard had no turn to name them."""
        now = self._stage.turn_time
        for term in self.terms:
            moments = (term.since, *range(math.ceil(since), math.floor(now) + 1))
            if self._covers_now(term, run) and any(since <= at <= now and term.holds(at) for at in moments):
                self.holds[run.run_id].add(term.window.name)

    def _check_hold(self, run: Run) -> None:
        """A shard may still go by a window that has just been changed, and a late time by its own labels."""
        plan, names = self._plans[key_of(run)], waits_for(run, "window")
        times = [self._stage.turn_time] + [run.nominal_time] * (not names)
        terms = [
            term
            for term in self.terms
            if any(term.covers(plan.namespace, each["labels"]) for each in plan.definitions)
            and any(term.end_of_span_at(time) for time in times)
            and (names or term.definition["during"] == "skip")
        ]
        if is_trigger(run) or not terms or set(names) - {term.window.name for term in terms}:
            raise BrokenPromise("a window holds only what it covers", f"{run.run_id}: {run.reason or names}")
        self.holds[run.run_id].update(names or (term.window.name for term in terms))

    def _check_resumes(self, plan: Plan) -> None:
        revisions, seen = self._ledger.revisions[plan.key], self._seen_revisions[plan.key]
        self._seen_revisions[plan.key] = len(revisions)
        for before, revision in zip(revisions[seen - 1 :], revisions[seen:], strict=False):
            if before.paused and revision.status in ("active", "exhausted"):
                if revision.time >= plan.pause_ends.get(before.note, math.inf):
                    self._stage.note("pause: ends by itself", plan.key)
                    continue
                self._resumes[plan.key] += 1
                if self._resumes[plan.key] > plan.resumes_sent:
                    raise BrokenPromise(_PAUSE, f"{plan.key} was resumed, with the note {before.note}")

    def check_pauses_have_ended(self) -> None:
        for plan in self._plans.values():
            revisions = self._ledger.revisions[plan.key]
            last, pause = revisions[-1], takewhile(lambda each: each.paused, reversed(revisions))
            if (
                last.status == "paused"
                and last.note in plan.pause_ends
                and len(plan.pause_ends) == plan.pauses_sent
                # A failure's pause has no end, and a later pause gives it none.
                and all(each.status == "paused" for each in pause)
            ):
                raise BrokenPromise("a pause with an end ends", f"{plan.key}: {last.note}")
