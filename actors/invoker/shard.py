"""Gathers one shard's inputs and due timers, runs each schedule's transition, and says what to write."""

import math
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ...messages.commands import SharedCommand
from ...messages.internal import (
    BackfillTimes,
    Changed,
    Due,
    FollowRerun,
    Item,
    Marker,
    PoolChanged,
    PoolGranted,
    Published,
    QueueAnswer,
    Requested,
    Retire,
    UpstreamChanged,
    WatchUpstream,
)
from ...messages.names import format_run_id, split_key
from ...messages.states import OpenState, State
from ...rules.pools.model import PoolChange
from ...rules.runs.buffer import MAX_SINGLE_ROWS, count_unlisted
from ...rules.runs.dispatch import ANSWER_SECONDS, payload_bytes
from ...rules.runs.effects import (
    Input,
    Measure,
    Prefetched,
    Reply,
    Resend,
    Rewind,
    Transition,
    TransitionContext,
    Wake,
)
from ...rules.runs.model import Schedule
from ...rules.runs.pool_requests import set_latest_starts
from ...rules.runs.prepared import use_prepared
from ...rules.runs.timers import UNPROVEN_SECONDS
from ...rules.runs.transition import transition
from ...rules.runs.windows import end_orders_at_next_window
from ...rules.upstreams.model import Question
from ...store.database import StoreError
from ...store.shard.writes import Fence
from ...store.store import Store
from ..runtime.barrier import Barrier
from ..runtime.outbox_relay import OutboxRelay
from ..runtime.sharded_writer import ShardTurn
from ..runtime.timer_queue import TimerQueue
from . import timing
from .backlog_sync import BacklogSync
from .bulk_work import MAX_LIGHT_ROWS, ROW_BYTES, BulkWork, HeldMessages, expected_rows
from .bursts import postpone_resends
from .cache import ShardCache
from .pool_owner import PoolOwner
from .upstream_watch import UpstreamWatch
from .window_commands import WindowCommands
from .window_watch import WindowsCopy, WindowWatch

_MAX_TIMERS_A_TURN = 1_000
_TIMED_STATES: tuple[OpenState, ...] = ("dispatching", "queued", "running", "retrying")
_OTHER_INPUTS = (Requested, Published, BackfillTimes, Retire, FollowRerun)

OnFault = Callable[[str, Sequence[Input], ShardTurn, Exception], None]


class InvokerShard:
    def __init__(
        self,
        store: Store,
        fence: Fence,
        backlog: BacklogSync,
        barrier: Barrier,
        bulk: BulkWork,
        held: HeldMessages,
        resent_states: Sequence[OpenState],
        on_fault: OnFault | None,
        now: float,
        *,
        windows: WindowsCopy,
        pools: PoolOwner,
        has_clock_jumped_back: bool = False,
        keeps_transitions: bool = False,
    ) -> None:
        self._store = store
        self.fence = fence
        self.backlog = backlog
        self.outbox_relay = OutboxRelay(store, fence.shard, "invoker")
        # Due times that the generator has sent ahead. They are not stored: the cursor brings them back.
        self.upcoming: TimerQueue[Due] = TimerQueue()
        self._cache = ShardCache(store)
        self.barrier = barrier
        self._bulk = bulk
        self.held = held
        self.window_watch = WindowWatch(store, fence.shard, windows)
        self.window_commands = WindowCommands(store)
        self.pools = pools
        self.upstream_watch = UpstreamWatch(store, fence.shard, now)
        # They wait here until the shard has settled, since a pause may be on its way.
        self._grants: list[PoolGranted] = []
        self._has_put_off_late_times = False
        self._resent_states = resent_states
        self._rewound_states = _TIMED_STATES if has_clock_jumped_back else ()
        self._on_fault = on_fault
        self._had_fault = False
        self._paused_until = -math.inf
        self._resend_time = math.inf
        self._unproven_sweep_time = now
        # No stored timer is earlier than this. It may be earlier than any, which costs one read.
        self._timer_time = now
        self._keeps_transitions = keeps_transitions
        # These belong to the latest turn.
        self.burst_seconds = 0.0
        self.pending_effects = PendingEffects(now)
        self.transitions: list[Transition] = []
        self.shared_requests: list[Requested] = []  # for windows and pools, which are no schedule's
        self.markers_for_monitor: list[Item] = []
        self._new_monitor_markers: list[Marker] = []

    def wake_time(self) -> float:
        timers = min(self.barrier.wake_time(self._proof_time()), self._cache.to_prepare.first_time())
        if self.barrier.watermark is not None:
            timers = min(timers, self.upstream_watch.sweep_time)
        if self.window_watch.copy.windows is not None:
            watch_time = math.inf if self.barrier.watermark is None else self.window_watch.wake_time()
            timers = min(timers, watch_time, self.window_commands.wake_time())
        return min(timers, self.backlog.sync_time, self.outbox_relay.wake_time(), self.pools.wake_time())

    def begin_turn(self, now: float) -> None:
        self.pending_effects = PendingEffects(generator_horizon=now + timing.REPORT_CHANGES_SECONDS)
        self.transitions, self._new_monitor_markers, self.shared_requests = [], [], []

    def decide(self, turn: ShardTurn, now: float) -> None:
        """Applies the turn's items and the due timers. It keeps due times that are still to come."""
        barrier = self.barrier
        was_settled = barrier.watermark is not None
        inputs: dict[str, list[Input]] = {}
        due_soon: list[Due] = []
        markers: list[Marker] = []
        pool_news: list[PoolChanged | QueueAnswer] = []
        upstream_news: list[WatchUpstream | UpstreamChanged] = []
        self.begin_turn(now)
        for item in turn.items:
            if type(item) is Due:
                if not was_settled or item.time < barrier.listening_since:
                    continue  # the generator starts again from the store once the shard has settled
                if item.time > now:
                    self.upcoming.add(item.time, item)
                    due_soon.append(item)
                elif (
                    item.dropped and count_unlisted(item) > MAX_SINGLE_ROWS and self._awaits_first_proof(now)
                ):
                    self._has_put_off_late_times = True  # until then, each would need a row
                else:
                    inputs.setdefault(item.key, []).append(item)
            elif isinstance(item, _OTHER_INPUTS):
                if type(item) is Published:
                    self._bulk.note_answer(item.run_id)
                elif type(item) is Requested and isinstance(item.request, SharedCommand):
                    self.shared_requests.append(item)
                    continue
                inputs.setdefault(item.key, []).append(item)
            elif isinstance(item, Marker):
                (self._new_monitor_markers if item.for_monitor else markers).append(item)
            elif isinstance(item, PoolGranted):
                self._grants.append(item)
            elif isinstance(item, PoolChanged | QueueAnswer):
                pool_news.append(item)
            elif isinstance(item, WatchUpstream | UpstreamChanged):
                upstream_news.append(item)
        barrier.take_in(markers, now)
        for wake in self.upstream_watch.take_in(upstream_news, now) if upstream_news else ():
            inputs.setdefault(wake.key, []).append(wake)
        if barrier.watermark is not None:
            if not was_settled:
                self._resend_time = now + timing.RESEND_AFTER_TAKEOVER_SECONDS
                self.pending_effects.for_generator.append(Changed())
                # Starts that came while it settled need no proof to take a free slot.
                for key in self._store.schedules.to_wake(self.fence.shard, now, _MAX_TIMERS_A_TURN):
                    inputs.setdefault(key, []).append(Wake(key))
            if self._has_put_off_late_times and not self._awaits_first_proof(now):
                self._has_put_off_late_times = False
                self.pending_effects.for_generator.append(Changed())
            for timer in self._due_timers(barrier.watermark) + self._timers_needing_no_proof(now):
                inputs.setdefault(timer.key, []).append(timer)
            if self._grants:
                for granted in self._store.pools.standing(self._grants):
                    inputs.setdefault(granted.key, []).append(granted)
                self._grants = []
            for wake in (*self.window_watch.take_wakes(now), *self.upstream_watch.sweep(now)):
                inputs.setdefault(wake.key, []).append(wake)
            self.window_watch.note_version(turn.write, now)
        if pool_news or self.shared_requests or self.pools.wake_time() <= now:
            self.pending_effects.replies += self.pools.decide(
                self.shared_requests, pool_news, turn.write, now
            )
        self.pending_effects.replies += self.window_commands.decide(self.shared_requests, turn.write, now)

        # First, since it reads the store, which lacks this turn's transitions until they are committed.
        if due_soon:
            self._cache.warm(due_soon, now)
        if inputs:
            self._apply_all(self._put_off_bulk(inputs, now), turn, now)
        if self._cache.to_prepare.first_time() <= now:
            self._cache.prepare(self._context(now))

    def apply_bulk(self, key: str, inputs: list[Input], turn: ShardTurn, now: float) -> None:
        rows, orders = turn.write.size, len(self.pending_effects.orders)
        turn.needs_fence = True
        self._apply_all({key: inputs}, turn, now)
        self._bulk.charge(turn.write.size - rows, self.pending_effects.orders[orders:], now)

    def end_turn(self, turn: ShardTurn, now: float) -> None:
        turn.deliveries, self.markers_for_monitor = self.held.release(
            self.fence.shard, turn.work_batches, self._new_monitor_markers, self._bulk.waiting
        )
        self.backlog.add_to(turn.write, self.pending_effects.moves, now)

    def committed(self, turn: ShardTurn, now: float) -> None:
        self.backlog.committed()
        self._timer_time = min(self._timer_time, self.pending_effects.wake_time)
        if self.pending_effects.has_notices:
            self.outbox_relay.note_new()
        if self._timer_time <= now:
            # The timer of a schedule that fails or waits as bulk work is still due. It must not spin.
            if self._had_fault:
                self._paused_until, self._had_fault = now + timing.PAUSE_AFTER_FAULT_SECONDS, False
            elif self._bulk.count_timers(self.fence.shard):
                self._paused_until = max(self._paused_until, now + timing.PAUSE_DURING_BULK_SECONDS)
            self._timer_time = max(self._paused_until, self._first_stored_timer())
        turn.messages += self.upstream_watch.messages(self.barrier.watermark or 0.0, self._bulk.waiting)
        turn.messages += self.barrier.ask(self._proof_time(), now)

    def _proof_time(self) -> float:
        """Returns the first time for which the barrier's proof is needed."""
        return min(self._timer_time, self._resend_time, self.upstream_watch.proof_time)

    def _awaits_first_proof(self, now: float) -> bool:
        return not self.barrier.watermark and now < self.barrier.listening_since + timing.MAX_SETTLING_SECONDS

    def _put_off_bulk(self, inputs: dict[str, list[Input]], now: float) -> dict[str, list[Input]]:
        """Hands the costly transitions over to wait for their share of a turn, and returns the others."""
        bulk, shard, light = self._bulk, self.fence.shard, {}
        large = self._cache.load_small([key for key in inputs if key not in bulk.waiting])
        for key, items in inputs.items():
            if key in bulk.waiting:
                bulk.add(shard, key, items)
            elif size := large.get(key):
                payload_rows = size.bytes // ROW_BYTES
                bulk.add(shard, key, items, size.active_count + payload_rows, payload_rows)
            elif (rows := expected_rows(schedule := self._cache.schedules[key], items, now)) > MAX_LIGHT_ROWS:
                payload_rows = payload_bytes(schedule.definition, schedule.record) // ROW_BYTES
                bulk.add(shard, key, items, rows, payload_rows)
            else:
                light[key] = items
        return light

    def _first_stored_timer(self) -> float:
        shard = self.fence.shard
        times = (self._store.schedules.first_wake_time(shard), self._store.ledger.first_wake_time(shard))
        return min((time for time in times if time is not None), default=math.inf)

    def _due_timers(self, until: float) -> list[Wake | Resend | Rewind]:
        store, shard = self._store, self.fence.shard
        timers: list[Wake | Resend | Rewind] = []
        if self._timer_time <= until:
            most = _MAX_TIMERS_A_TURN + self._bulk.count_timers(shard)
            timers += [Wake(key) for key in store.schedules.to_wake(shard, until, most)]
            runs = store.ledger.to_wake(shard, until, most)
            timers += [Wake(run.key, format_run_id(*run)) for run in runs]
        if self._resend_time <= until:
            self._resend_time = math.inf
            for kind, states in ((Resend, self._resent_states), (Rewind, self._rewound_states)):
                runs = [run for state in states for run in store.ledger.in_state(shard, state)]
                timers += [kind(run.key, format_run_id(*run)) for run in runs]
        return timers

    def _timers_needing_no_proof(self, now: float) -> list[Wake]:
        """Returns timers that keep starts going out while the barrier is stuck. Verdicts still wait."""
        stuck_time = (self.barrier.asked_time or now) + UNPROVEN_SECONDS
        if now < max(stuck_time, self._unproven_sweep_time):
            return []
        store, shard = self._store, self.fence.shard
        self._unproven_sweep_time = now + timing.UNPROVEN_SWEEP_SECONDS
        runs = [*store.ledger.in_state(shard, "dispatching"), *store.ledger.in_state(shard, "retrying")]
        keys = store.schedules.to_wake(shard, now, _MAX_TIMERS_A_TURN)
        return [*(Wake(key) for key in keys), *(Wake(run.key, format_run_id(*run)) for run in runs)]

    def _context(self, now: float) -> TransitionContext:
        barrier = self.barrier
        return TransitionContext(
            now, barrier.listening_since, barrier.watermark, self.window_watch.copy.windows
        )

    def _apply_all(self, inputs: dict[str, list[Input]], turn: ShardTurn, now: float) -> None:
        schedules, prefetched = self._cache.take(inputs, now)
        context = self._context(now)
        windows = context.windows
        is_long_burst = self.burst_seconds > ANSWER_SECONDS
        soon = now + timing.KEEP_CACHED_SECONDS
        watch = self.upstream_watch
        for result in self._transitions(schedules, inputs, prefetched, context, turn):
            if watch.watchers or watch.news or result.schedule.definition.after:
                watch.note(result, now)
            if is_long_burst:
                postpone_resends(result, now + self.burst_seconds)
            if windows is not None and result.orders:
                end_orders_at_next_window(result, windows, now)
            if result.pool_changes:
                set_latest_starts(result, self._store.deadlines.latest_starts)
            self._bulk.note_reports(result.runs)
            turn.write.add_transition(result)
            self.pending_effects.add(result)
            self._cache.keep(result, soon)
            if self._keeps_transitions:
                self.transitions.append(result)
        self._cache.trim()

    def _transitions(
        self,
        schedules: dict[str, Schedule],
        inputs: dict[str, list[Input]],
        prefetched: Prefetched,
        context: TransitionContext,
        turn: ShardTurn,
    ) -> Iterator[Transition]:
        """Yields each schedule's transition. Those that ask about upstreams are redone after one read."""
        questions: list[Question] = []
        for has_answers in (False, True):
            if questions or self.upstream_watch.news:
                prefetched = replace(prefetched, upstreams=self.upstream_watch.evidence(questions))
            asking = {}
            for key, items in inputs.items():
                schedule = schedules.pop(key)
                prepared = self._cache.prepared.pop(key, None)
                if prepared and (ready := use_prepared(prepared, schedule, items, context)):
                    yield ready
                    continue
                try:
                    result = transition(schedule, items, prefetched, context)
                except Exception as error:
                    if self._on_fault is None or isinstance(error, StoreError):
                        raise
                    self._on_fault(key, items, turn, error)
                    self._had_fault = True
                    continue
                if result.upstream_questions and not has_answers:
                    questions += result.upstream_questions
                    schedules[key], asking[key] = schedule, items
                else:
                    yield result
            if not (inputs := asking):
                return


class PendingEffects:
    """Collects what one turn's transitions on a shard leave to be done once they have committed.

    Each transition is read once, while the processor still has it in its cache, and is then let go.
    """

    def __init__(self, generator_horizon: float) -> None:
        self._generator_horizon = generator_horizon
        self.orders: list[Item] = []
        self.replies: list[tuple[Requested, Reply]] = []
        self.for_generator: list[Item] = []
        self.measures: dict[tuple[str, str], list[Measure]] = {}  # by namespace and backend
        self.moves: list[tuple[State | None, State]] = []
        self.wake_time = math.inf
        self.has_notices = False
        self.has_dirty_marks = False
        self.pool_changes: list[PoolChange] = []
        self.follows: list[FollowRerun] = []

    def add(self, transition: Transition) -> None:
        record = transition.schedule.record
        self.orders += transition.orders
        self.replies += transition.replies
        self.moves += transition.moves
        self.for_generator += transition.backfills_wanted
        # A later time is left to the generator's sweep, and a timer that is out of date does no harm.
        if transition.generator_is_stale and (record.next_time or math.inf) < self._generator_horizon:
            self.for_generator.append(Changed(record.key))
        if transition.measures:
            labels = split_key(record.key)[0], transition.schedule.definition.backend
            self.measures.setdefault(labels, []).extend(transition.measures)
        if record.wake_time is not None and record.wake_time < self.wake_time:
            self.wake_time = record.wake_time
        for run in transition.runs.values():
            if run.wake_time is not None and run.wake_time < self.wake_time:
                self.wake_time = run.wake_time
        if transition.notices:
            self.has_notices = True
        if transition.dirty_times:
            self.has_dirty_marks = True
        if transition.pool_changes:
            self.pool_changes += transition.pool_changes
        if transition.follows:
            self.follows += transition.follows
