"""What one transaction writes for one shard, as rows."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...messages.notices import Notice
from ...rules.cluster.backlog import ShardMetadata
from ...rules.runs.effects import Transition
from ...rules.runs.model import ScheduleRecord
from ...rules.sla.model import Judgement, merged
from ..database import Parameters
from ..records import pack, pack_run
from .deadlines import DirtyMark
from .retention import Prunable

# Beside each actor's new notices, the outbox has those that its announcer has set aside.
Sender = Literal["invoker", "monitor", "invoker_refused", "monitor_refused", "invoker_owed", "monitor_owed"]


class Fence(NamedTuple):
    """Proof of owning a shard. It stops being one when the shard is next taken."""

    shard: int
    range_id: int


class StoredNotice(NamedTuple):
    time: float
    notice: Notice


class ShardWrite:
    """With nothing added, committing it only checks the fence."""

    def __init__(self, fence: Fence, now: float) -> None:
        self.fence = fence
        self._shard = fence.shard
        self._now = now
        self.rows: defaultdict[str, list[Parameters]] = defaultdict(list)

    @property
    def size(self) -> int:
        return sum(len(rows) for rows in self.rows.values())

    def add_transition(self, transition: Transition) -> None:
        record, shard, rows = transition.schedule.record, self._shard, self.rows
        key = record.key
        if record != transition.earlier_record:
            self._add_record(record, transition.earlier_record)
        for run in transition.runs.values():
            times = run.wake_time, run.current_try.sent_time, run.close_time
            rows["put_run"].append(
                (
                    run.nominal_time,
                    key,
                    run.suffix,
                    shard,
                    run.state,
                    int(run.is_active),
                    *times,
                    pack_run(run),
                )
            )
        if transition.revisions:
            self._add_revisions(transition)
        for request_id, reply in transition.remembered.items():
            rows["put_reply"].append((key, request_id, shard, self._now, pack(reply)))
        for nominal_time in transition.dirty_times:
            rows["add_touch"].append((shard, key, nominal_time))
        if transition.notices:
            self.add_notices("invoker", transition.notices)

    def add_judgement(self, judgement: Judgement) -> None:
        record, shard, rows = judgement.record, self._shard, self.rows
        key = record.key
        rows["put_deadline_record"].append((key, shard, record.wake_time, pack(record)))
        for violation in (*judgement.new_violations, *judgement.changed_violations):
            identity = violation.nominal_time, key, violation.violation_type, violation.step
            standing = int(violation.retracted_time is not None), violation.margin_seconds
            rows["put_violation"].append(
                (*identity, shard, violation.day, violation.detected_time, *standing, pack(violation))
            )
        for day, step, violation_type, outcome, amount, first, last, margin, margin_time in merged(
            judgement.tallies
        ):
            rows["add_tally"].append(
                (
                    day,
                    key,
                    step,
                    violation_type,
                    outcome,
                    shard,
                    amount,
                    first,
                    last,
                    margin,
                    margin_time or first,
                )
            )
        self.add_notices("monitor", judgement.notices)

    def remove_dirty_marks(self, dirty_marks: Iterable[DirtyMark]) -> None:
        self.rows["remove_touch"] += [(mark.id,) for mark in dirty_marks]

    def remove(self, kind: Prunable | Literal["run"], keys: Iterable[Parameters]) -> None:
        self.rows[f"remove_{kind}"] += keys

    def forget_after(self, key: str, nominal_time: int) -> None:
        """Removes a schedule's automatic runs, violations and totals past a time."""
        for name in ("clear_later_runs", "clear_later_violations", "clear_later_tallies"):
            self.rows[name].append((key, nominal_time))

    def add_notices(self, sender: Sender, notices: Iterable[Notice]) -> None:
        self.rows["add_notice"] += [
            (self._shard, sender, self._now, notice.notice_id, notice.routing_key, notice.body)
            for notice in notices
        ]

    def copy_notices(self, sender: Sender, notices: Iterable[StoredNotice]) -> None:
        self.rows["add_notice"] += [
            (self._shard, sender, time, notice.notice_id, notice.routing_key, notice.body)
            for time, notice in notices
        ]

    def remove_notices(self, sender: Sender, sent: Iterable[StoredNotice]) -> None:
        self.rows["remove_notice"] += [(self._shard, sender, time, notice.notice_id) for time, notice in sent]

    def put_metadata(self, metadata: ShardMetadata) -> None:
        self.rows["put_metadata"].append((self._shard, pack(metadata)))

    def _add_record(self, record: ScheduleRecord, earlier: ScheduleRecord) -> None:
        """Naming a column rewrites its index entry even if its value is the same, so few are named."""
        key, cursor, next_time = record.key, record.cursor, record.next_time
        # The definition does not change within a revision, and revision 0 has no row.
        if (
            record.revision == earlier.revision > 0
            and record.status == earlier.status
            and record.wake_time == earlier.wake_time
            and record.idle_since == earlier.idle_since
        ):
            if cursor == earlier.cursor and next_time == earlier.next_time:
                self.rows["set_schedule_record"].append((key, pack(record)))
                return
            if next_time is not None:
                self.rows["advance_schedule"].append((key, cursor, next_time, pack(record)))
                return
        revision = record.status, record.revision, record.definition_revision
        times = cursor, next_time, record.wake_time, record.idle_since
        self.rows["put_schedule"].append((key, self._shard, *revision, *times, pack(record)))

    def _add_revisions(self, transition: Transition) -> None:
        key = transition.schedule.record.key
        if transition.forgets_revisions:
            self.rows["clear_eras"].append((key,))
        has_new_definition = False
        for revision in transition.revisions:
            has_new_definition |= revision.definition is not None
            definition = None if revision.definition is None else pack(revision.definition)
            record = pack(replace(revision, definition=None))
            self.rows["add_era"].append((key, revision.number, revision.after, record, definition))
        if has_new_definition:
            if transition.revisions[0].number > 1:
                self.rows["clear_labels"].append((key,))
            for name, value in transition.schedule.definition.labels.items():
                # PostgreSQL cannot store a NUL, which an older node's gateway lets through.
                self.rows["add_label"].append((key, name, value.replace("\0", "\ufffd")))
