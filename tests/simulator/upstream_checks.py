"""Checks each run against the due times that it needs of its upstreams, as worked out by arithmetic."""

import math
from collections.abc import Mapping

from dueline.messages.names import format_run_id
from dueline.rules.runs.model import Run
from tests.simulator.ledger import (
    Change,
    Ledger,
    follows,
    has_passed_gate,
    is_rerun,
    is_trigger,
    key_of,
    waits_for,
)
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.verdicts import Verdicts
from tests.support.world_clock import ORIGIN

_ORDER = "no run starts before its upstreams"
_STRANDED = "no run is stranded behind its upstreams"
# No backfill, nor the period of its first time, reaches further back.
_EARLIEST = int(ORIGIN) - 60
_ROUNDING_SECONDS = 0.01

# An upstream's key, and its due time. That is None if the upstream has never been put.
Need = tuple[str, int | None]


class Periods:
    """Matches due times, from the definitions as they were."""

    def __init__(self, ledger: Ledger, plans: Mapping[str, Plan]) -> None:
        self._ledger = ledger
        self._plans = plans
        self._known: dict[tuple[str, int], dict[int, bool]] = {}
        self._needs: dict[tuple[object, ...], list[Need]] = {}

    def links_of(self, key: str) -> list[tuple[str, dict]]:
        """Returns the key and the entry of each upstream that a schedule has now."""
        links = self._ledger.definition(key).get("after", ()) if self._ledger.revisions[key] else ()
        links = [{"schedule": each} if isinstance(each, str) else each for each in links]
        namespace = self._plans[key].namespace
        return [(f"{link.get('namespace', namespace)}/{link['schedule']}", link) for link in links]

    def needs_of(self, run: Run) -> list[Need]:
        """Every commit asks this of every waiting run, so the answer is kept until any schedule changes."""
        revision_count = sum(map(len, self._ledger.revisions.values()))
        question = run.run_id, run.previous_nominal_time, revision_count
        if question not in self._needs:
            self._needs[question] = self._match(run)
        return self._needs[question]

    def _match(self, run: Run) -> list[Need]:
        key, time = key_of(run), run.nominal_time
        # Only the row says which definition a backfill's times are those of.
        previous = run.previous_nominal_time if run.from_backfill else self.previous_before(key, time)
        needs: list[Need] = []
        for upstream, link in self.links_of(key):
            offset, due = int(link.get("offset", "0s")[:-1]), self.due_times(upstream)
            so_far = [each for each in due if each <= time + offset]
            period = [each for each in so_far if previous is not None and each > previous + offset]
            if not run.from_backfill:
                period = [each for each in period if due[each]] or period
            times = period if period and link.get("match") != "latest" else (period or so_far)[-1:]
            needs += [(upstream, each) for each in times or [None]]
        return needs

    def previous_before(self, key: str, time: int) -> int | None:
        return max((each for each in self.due_times(key) if each < time), default=None)

    def due_times(self, key: str) -> dict[int, bool]:
        """Returns a schedule's times in order, each with whether the schedule existed by then.

        Those of a paused or deleted schedule go on. A put gives its times to the span without one before it.
        """
        revisions = self._ledger.revisions[key]
        if (key, len(revisions)) not in self._known:
            due, absent_since = {}, _EARLIEST
            for revision in revisions:
                if revision.number == revision.definition_revision:
                    since = revision.after if absent_since is None else min(absent_since, revision.after)
                    times = self._plans[key].times(self._ledger.definition(key, revision), since, math.inf)
                    due = {time: existed for time, existed in due.items() if time <= since}
                    due |= {time: time > revision.after for time in times}
                absent_since = (absent_since or revision.after) if revision.status == "deleted" else None
            self._known[key, len(revisions)] = due
        return self._known[key, len(revisions)]


class UpstreamChecks:
    def __init__(self, stage: Stage, ledger: Ledger, plans: Mapping[str, Plan], verdicts: Verdicts) -> None:
        self._stage = stage
        self._ledger = ledger
        self._plans = plans
        self._verdicts = verdicts
        self.periods = Periods(ledger, plans)
        # For each start, what has been missing at every commit of its wait.
        self._always_missing: dict[str, set[Need]] = {}
        # For each start, the earliest time-out that a definition has given it, and one that lets it run.
        self._limits: dict[str, float] = {}
        self._run_limits: dict[str, float] = {}
        # By the steady clock, since when a start has been held although nothing is missing.
        self.met_since: dict[str, float] = {}
        # By the id of a due time, the upstreams' runs that its rows have named.
        self._blockers: dict[str, set[str]] = {}
        # For each start, the upstreams that still had no time to match at its time-out. It may list them so.
        self._timeless: dict[str, set[str]] = {}

    def on_commit(self, changes: list[Change]) -> None:
        earlier = {change.run.run_id: change.before for change in changes}
        for _, run in changes:
            if run.blocked_by and (waits_for(run, "upstream") or run.reason == "upstream_timeout"):
                self._blockers.setdefault(format_run_id(key_of(run), run.nominal_time), set()).add(
                    run.blocked_by
                )
        leaving = [
            change
            for change in changes
            if (change.before is None or _is_at_gate(change.before)) and not _is_at_gate(change.run)
        ]
        for run in [*filter(_is_at_gate, self._ledger.open_runs.values()), *(each.run for each in leaving)]:
            if self._plans[key_of(run)].upstreams and not (run.step or is_trigger(run)):
                self._follow(run, earlier)
        for _, run in leaving:
            self.met_since.pop(run.run_id, None)
            if run.run_id in self._always_missing and has_passed_gate(run):
                self._check_passing(run)
            elif run.reason == "upstream_timeout":
                self._check_time_out(run, earlier)

    def on_start(self, start: dict) -> None:
        run = self._ledger.runs[start["run_id"]]
        run_id = run.parent_id if run.step else run.run_id
        missing = self._always_missing.get(run_id, ())
        listed = {
            (
                f"{each['namespace']}/{each['schedule']}",
                (time := each.get("nominal_time")) and int(time.timestamp()),
            )
            for each in start.get("missing_upstream") or ()
        }
        timeless = {key for key in self._timeless.get(run_id, ()) if (key, None) in listed}
        if any(need not in listed and need[0] not in timeless for need in missing):
            detail = f"{run.run_id} lists {short(listed)}, and lacks {short(missing)}"
            raise BrokenPromise("a start lists the upstreams that it lacks", detail)

    def long_waits(self) -> list[str]:
        """Returns the runs that rightly wait for an upstream, with no time-out in sight."""
        return [
            run.run_id
            for run in self._ledger.open_runs.values()
            if waits_for(run, "upstream") and self.gaps_of(run) and self._limit_of(run) == math.inf
        ]

    def gaps_of(self, run: Run, earlier: Mapping[str, Run | None] | None = None) -> set[Need]:
        """Returns what a run still needs. With `earlier`, it goes by those rows in place of the latest."""
        return {need for need in self.periods.needs_of(run) if not self.is_settled(need, earlier or {})}

    def is_settled(self, need: Need, earlier: Mapping[str, Run | None]) -> bool:
        rows = [row for each in self._ledger.runs_of(*need) if (row := earlier.get(each.run_id, each))]
        # A rerun takes the place of all that came before it, unless it was cancelled before it was sent.
        rows = [
            row for row in rows if not (is_rerun(row) and row.stop and row.attempt < 1 and not row.skip_time)
        ]
        rows = rows[max((place for place, row in enumerate(rows) if is_rerun(row)), default=0) :]
        if any(row.state == "succeeded" for row in rows):
            return True
        is_skipped = any(skip.time == need[1] for skip in self._plans[need[0]].skips)
        return is_skipped and any(row.skip_time for row in rows) and not any(row.is_open for row in rows)

    def _follow(self, run: Run, earlier: Mapping[str, Run | None]) -> None:
        run_id, gaps = run.run_id, self.gaps_of(run)
        before = earlier.get(run_id, run)
        # A cascade makes a start that has not begun wait for its upstreams anew.
        is_new = before is None or follows(before) != follows(run)
        # A transition decides by the ledger as it was before its commit.
        missing = self.gaps_of(run, earlier) if is_new else self._always_missing[run_id]
        if self._stage.latest_time >= self._run_limits.get(run_id, math.inf) - _ROUNDING_SECONDS:
            self._timeless.setdefault(run_id, set()).update(key for key, time in missing if time is None)
        if missing and gaps and not missing & gaps:
            missing = gaps  # an edit has changed what it needs, or a rerun what there is
        self._always_missing[run_id] = missing & gaps
        limit = self._limit_of(run)
        self._limits[run_id] = min(limit, self._limits.get(run_id, limit))
        if self._ledger.definition(key_of(run)).get("on_upstream_timeout") == "run":
            self._run_limits[run_id] = min(limit, self._run_limits.get(run_id, limit))
        if gaps or not waits_for(run, "upstream"):
            self.met_since.pop(run_id, None)
        else:
            self.met_since.setdefault(run_id, self._stage.steady_time)

    def _limit_of(self, run: Run) -> float:
        """Returns when a wait may end at the earliest. One of a day or more counts as having no end."""
        key = key_of(run)
        definition = self._ledger.definition(key)
        since = run.buffered_time if run.manual else run.actual_time
        limit = since + definition.get("upstream_timeout", math.inf)
        if run.manual:
            return limit
        if "upstream_timeout" not in definition:
            limit = min(self._plans[key].times(definition, run.nominal_time, math.inf), default=math.inf)
        window = definition.get("catchup_window", math.inf) if definition["backend"] == "v2" else math.inf
        return min(limit, since + window)

    def _check_passing(self, run: Run) -> None:
        stage, needs = self._stage, self.periods.needs_of(run)
        if missing := self._always_missing[run.run_id]:
            if stage.latest_time < self._run_limits.get(run.run_id, math.inf) - _ROUNDING_SECONDS:
                raise BrokenPromise(_ORDER, f"{run.run_id} lacks {short(missing)}")
            stage.note("upstreams: starts after a time-out", run.run_id, short(missing))
        elif needs:
            stage.note("upstreams: starts with all that it needs", run.run_id, short(needs))
            keys, namespace = [key for key, _ in needs], self._plans[key_of(run)].namespace
            situations = {
                "several times of one": len(set(keys)) < len(keys),
                "several schedules": len(set(keys)) > 1,
                "another namespace": any(self._plans[key].namespace != namespace for key in keys),
                "another node": any(stage.owner_of(key) != stage.owner_of(key_of(run)) for key in keys),
                "a skipped time": any(r.skip_time for need in needs for r in self._ledger.runs_of(*need)),
            }
            stage.reached.update(f"upstreams: needed {what}" for what, is_so in situations.items() if is_so)

    def _check_time_out(self, run: Run, earlier: Mapping[str, Run | None]) -> None:
        limit, gaps = self._limits.get(run.run_id, math.inf), self.gaps_of(run, earlier) | self.gaps_of(run)
        if not gaps:
            raise BrokenPromise(_STRANDED, f"{run.run_id} timed out, and lacked nothing")
        if self._stage.latest_time < limit - _ROUNDING_SECONDS:
            raise BrokenPromise("a wait gets its whole time-out", f"{run.run_id}, before {limit - ORIGIN:g}")
        if all(time is not None for _, time in gaps):
            self._verdicts.check_upstream_time_out(
                run, [self._ledger.runs_of(*gap) for gap in sorted(gaps)], limit
            )
            chain = [format_run_id(*gap) for gap in gaps]
            for run_id in chain:
                chain += self._blockers.get(run_id, set()).difference(chain)
            if run.blocked_by not in chain:
                raise BrokenPromise("a wait names what it waits for", f"{run.run_id}: {run.blocked_by}")


def _is_at_gate(run: Run) -> bool:
    return run.is_open and not has_passed_gate(run)


def short(needs) -> list[str]:
    return sorted(f"{key}@{time and int(time - ORIGIN)}" for key, time in needs)
