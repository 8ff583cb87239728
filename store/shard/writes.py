"""Collects what one shard commits at once, and turns it into rows."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import astuple, replace

from ...messages.names import RunKey, key_hash
from ...messages.notices import Notice
from ...rules.cluster.backlog import ShardMetadata
from ...rules.history import HistoryRecord
from ...rules.pools.model import Grant, PoolChange, StoredPool
from ...rules.runs.effects import Reply, Transition
from ...rules.runs.model import Run, ScheduleRecord
from ...rules.sla.model import Judgement, merged
from ...rules.troubles import KIND_OF_STATE, Trouble, trouble_of_run, trouble_of_violation
from ...rules.windows import WindowRevision
from ..records import pack, pack_run
from . import rows
from .deadlines import DirtyMark
from .outbox import Sender, StoredNotice
from .retention import Expired


class Fence(NamedTuple):
    """Proof of owning a shard. It stops being one when the shard is next taken."""

    shard: int
    range_id: int


class ShardWrite:
    """One shard's changes, which commit together or not at all. An empty one only checks the fence."""

    def __init__(self, fence: Fence, now: float) -> None:
        self.fence = fence
        self._shard = fence.shard
        self._now = now
        self.changes = rows.Changes()

    @property
    def size(self) -> int:
        """Returns how many rows it writes or removes."""
        return sum(map(len, astuple(self.changes)))

    def add_transition(self, transition: Transition) -> None:
        record, shard, changes = transition.schedule.record, self._shard, self.changes
        key = record.key
        if record != transition.earlier_record:
            self._add_record(record, transition.earlier_record)
        troubles = []
        for run in transition.runs.values():
            if run.graph is not None and run.graph.step:
                self._add_step(key, run, run.graph.position)
                continue
            if run.state in KIND_OF_STATE:
                troubles.append(trouble_of_run(record, run))
            times = run.wake_time, run.current_try.sent_time, run.close_time
            is_active, packed = int(run.is_active), pack_run(run)
            changes.runs.append(
                rows.RunRow(run.nominal_time, key, run.suffix, shard, run.state, is_active, *times, packed)
            )
        if transition.revisions:
            self._add_revisions(transition)
            if record.paused and not transition.earlier_record.paused:
                troubles.append(Trouble("paused", self._now, self._now))
        if troubles:
            self.add_troubles(key, troubles, record.last_result_time)
        for change in transition.history:
            self.add_history(key, change)
        for request_id, reply in transition.remembered.items():
            self.remember(key, request_id, reply)
        for nominal_time in transition.dirty_times:
            changes.dirty_marks.append(rows.DirtyMarkRow(shard, key, nominal_time))
        if transition.notices:
            self.add_notices("invoker", transition.notices)
        if transition.upstream_keys is not None:
            changes.keys_losing_dependencies.append((key,))
            changes.dependencies += [
                rows.DependencyRow(key, each, shard, key_hash(each)) for each in transition.upstream_keys
            ]
        if transition.pool_changes:
            self._change_pool_waiters(transition.pool_changes)

    def add_history(self, key: str, change: HistoryRecord, kind: str = "schedule") -> None:
        self.changes.history.append(
            rows.HistoryRow(self._shard, self._now, kind, key, change.by, pack(change))
        )

    def remember(self, key: str, request_id: str, reply: Reply) -> None:
        """Keeps a reply, which a repeat of the request then gets."""
        self.changes.replies.append(rows.ReplyRow(key, request_id, self._shard, self._now, pack(reply)))

    def add_judgement(self, judgement: Judgement) -> None:
        record, shard, changes = judgement.record, self._shard, self.changes
        key = record.key
        changes.deadlines.append(rows.DeadlineRow(key, shard, record.wake_time, pack(record)))
        if (links := judgement.ancestry) is not None:
            changes.keys_with_new_forecasts.append((key,))
            changes.ancestor_marks += [rows.AncestorMarkRow(key, *mark, shard) for mark in links.marks]
            changes.latest_starts += [
                rows.LatestStartRow(key, *job, time) for job, time in links.latest_starts.items()
            ]
        for violation in (*judgement.new_violations, *judgement.changed_violations):
            identity = violation.nominal_time, key, violation.violation_type, violation.step
            detected = violation.day, violation.detected_time
            standing = int(violation.retracted_time is not None), violation.margin_seconds
            changes.violations.append(
                rows.ViolationRow(*identity, shard, *detected, *standing, pack(violation))
            )
        for tally in merged(judgement.tallies):
            group = tally.day, key, tally.step, tally.violation_type, tally.outcome
            times = tally.first_nominal_time, tally.last_nominal_time
            margin = tally.margin_seconds, tally.margin_nominal_time or tally.first_nominal_time
            changes.tallies.append(rows.TallyRow(*group, shard, tally.amount, *times, *margin))
        if judgement.new_violations or judgement.changed_violations:
            late = [each for each in judgement.changed_violations if each.retracted_time is None]
            self.add_troubles(key, map(trouble_of_violation, (*judgement.new_violations, *late)))
        self.add_notices("monitor", judgement.notices)

    def add_troubles(self, key: str, troubles: Iterable[Trouble], success_time: float = 0.0) -> None:
        """Notes the latest trouble of each kind, as having begun with the first."""
        by_kind: dict[str, Trouble] = {}
        for trouble in sorted(troubles, key=lambda each: (each.time, each.nominal_time)):
            if trouble.time > success_time or trouble.kind == "paused":
                by_kind[trouble.kind] = trouble._replace(since=by_kind.get(trouble.kind, trouble).since)
        self.changes.troubles += [
            rows.TroubleRow(kind, key, self._shard, success_time, *each[1:]) for kind, each in by_kind.items()
        ]

    def remove_trouble(self, key: str, trouble: Trouble) -> None:
        self.changes.removed_troubles.append(rows.TroubleKey(trouble.kind, key, trouble.time))

    def add_notices(self, sender: Sender, notices: Iterable[Notice]) -> None:
        self.changes.notices += [self._notice_row(sender, self._now, notice) for notice in notices]

    def copy_notices(self, sender: Sender, notices: Iterable[StoredNotice]) -> None:
        """Adds notices under another sender, with the times that they have."""
        self.changes.notices += [self._notice_row(sender, time, notice) for time, notice in notices]

    def put_pool(self, key: str, pool: StoredPool) -> None:
        self.changes.pools.append(rows.PoolRow(key, self._shard, pack(pool)))

    def change_grants(self, added: Iterable[Grant], removed: Iterable[Grant]) -> None:
        self.changes.pool_grants += added
        self.changes.removed_pool_grants += [(each.pool, each.run_id, each.number) for each in removed]

    def put_metadata(self, metadata: ShardMetadata) -> None:
        self.changes.metadata.append(rows.MetadataRow(self._shard, pack(metadata)))

    def add_windows(self, revisions: Iterable[WindowRevision], forgotten: Collection[int]) -> None:
        kept = [each for each in revisions if each.version not in forgotten]
        self.changes.windows += [rows.WindowRow(each.version, pack(each)) for each in kept]
        self.changes.removed_windows += [(version,) for version in sorted(forgotten)]

    def put_window_version(self, version: int) -> None:
        self.changes.window_versions.append(rows.WindowVersionRow(self._shard, version))

    def remove_notices(self, sender: Sender, sent: Iterable[StoredNotice]) -> None:
        self.changes.removed_notices += [
            rows.NoticeKey(self._shard, sender, time, notice.notice_id) for time, notice in sent
        ]

    def remove_dirty_marks(self, dirty_marks: Iterable[DirtyMark]) -> None:
        self.changes.removed_dirty_marks += [(self._shard, mark.id) for mark in dirty_marks]

    def remove_run(self, run: RunKey) -> None:
        self.changes.removed_runs.append(run)

    def remove_steps(self, run: RunKey) -> None:
        self.changes.runs_losing_steps.append(run)

    def remove_revisions(self, key: str, numbers: Iterable[int]) -> None:
        self.changes.removed_revisions += [(key, number) for number in numbers]

    def remove_expired(self, expired: Expired) -> None:
        self.changes.removed_violations += expired.violations
        self.changes.removed_tallies += expired.tallies
        self.changes.removed_replies += expired.replies
        self.changes.removed_history += expired.history

    def forget_after(self, key: str, nominal_time: int) -> None:
        """Removes a schedule's automatic runs, violations and totals past a time."""
        self.changes.resets.append(rows.Reset(self._shard, key, nominal_time))

    def _change_pool_waiters(self, changes: list[PoolChange]) -> None:
        self.changes.removed_pool_waiters += [(each.run_id,) for each in changes if each.was_waiting]
        latest = {each.run_id: each.waiter for each in changes}
        self.changes.pool_waiters += filter(None, latest.values())

    def _notice_row(self, sender: Sender, time: float, notice: Notice) -> rows.NoticeRow:
        return rows.NoticeRow(self._shard, sender, time, notice.notice_id, notice.routing_key, notice.body)

    def _add_step(self, key: str, step: Run, position: int) -> None:
        identity = step.nominal_time, key, step.suffix, position
        times = step.wake_time, step.current_try.sent_time, step.close_time
        self.changes.step_runs.append(
            rows.StepRunRow(*identity, self._shard, step.state, *times, pack_run(step))
        )

    def _add_record(self, record: ScheduleRecord, earlier: ScheduleRecord) -> None:
        """Writes as few columns as it can, since naming even an unchanged one rewrites its index entry."""
        key, cursor, next_time, changes = record.key, record.cursor, record.next_time, self.changes
        # The definition does not change within a revision, and revision 0 has no row.
        if (
            record.revision == earlier.revision > 0
            and record.status == earlier.status
            and record.wake_time == earlier.wake_time
            and record.idle_since == earlier.idle_since
        ):
            if cursor == earlier.cursor and next_time == earlier.next_time:
                changes.schedule_records.append(rows.ScheduleRecordChange(key, pack(record)))
                return
            if next_time is not None:
                changes.schedule_advances.append(rows.ScheduleAdvance(key, cursor, next_time, pack(record)))
                return
        revision = record.status, record.revision, record.definition_revision
        times = next_time, record.wake_time, record.idle_since
        changes.schedules.append(rows.ScheduleRow(key, self._shard, *revision, cursor, *times, pack(record)))

    def _add_revisions(self, transition: Transition) -> None:
        key, changes = transition.schedule.record.key, self.changes
        if transition.forgets_revisions:
            changes.keys_losing_revisions.append(key)
        has_new_definition = False
        for revision in transition.revisions:
            has_new_definition |= revision.definition is not None
            definition = None if revision.definition is None else pack(revision.definition)
            record = pack(replace(revision, definition=None))
            changes.revisions.append(
                rows.RevisionRow(key, revision.number, revision.after, record, definition)
            )
        if has_new_definition:
            if transition.revisions[0].number > 1:
                changes.keys_losing_labels.append(key)
            for name, value in transition.schedule.definition.labels.items():
                # PostgreSQL cannot store a NUL, which an older node's gateway lets through.
                changes.labels.append(rows.LabelRow(key, name, value.replace("\0", "\ufffd")))
