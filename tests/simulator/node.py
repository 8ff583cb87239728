"""One machine: its clock, its process, and its broker sessions, which begin and end as in `Node`."""

import itertools
import math

from dueline.actors.runtime.handler import Effect, Send
from dueline.broker import topology
from dueline.node.clock import NodeClock
from dueline.node.settings import Settings
from dueline.store.shard.writes import Fence
from tests.simulator.stage import Stage
from tests.simulator.store import AuditedStore, Killed
from tests.simulator.tuning import Tuning
from tests.support.world_leases import LeasedNode

# Slower than a real node's, since idle ticks would be most of a seed's cost.
_TICK_SECONDS = (0.75, 2.0)
# As in the supervisor: a shorter freeze goes unnoticed.
_BREAK_SECONDS = 5.0


class SimulatedNode(LeasedNode):
    def __init__(
        self, stage: Stage, store: AuditedStore, place: int, settings: Settings, tuning: Tuning
    ) -> None:
        super().__init__("", stage.clock, stage.broker, store, settings)
        self._stage = stage
        self._tuning = tuning
        self._names = (f"node{place}.{life}" for life in itertools.count())
        # How far the machine's clock is ahead of the right time.
        self.skew_seconds = 0.0
        self.has_process = False
        self.is_frozen = False
        # A fault that waits for this node's next turn that has something to lose.
        self.trap: str | None = None
        self._interrupted: tuple[str, list[Effect]] | None = None
        self._stands_by = False
        self._no_tick_before = 0.0
        self._freezes = 0
        self.boot()
        stage.after(0, self._keep_lease)

    @property
    def is_running(self) -> bool:
        return self.is_up and not self.is_frozen

    def ready_roles(self, now: float) -> tuple[list[str], float]:
        """Returns those that want a turn now, and when the first of the others will."""
        ready, soonest = [], math.inf
        if not self.is_frozen:
            for role, actor in self._actors.items():
                if role in self.frozen:
                    continue
                if (time := actor.wake_time + self.lag_seconds) <= now:
                    ready.append(role)
                elif time < soonest:
                    soonest = time
        return ready, soonest

    # The process.

    def boot(self) -> None:
        stage = self._stage
        if self.has_process:
            return
        if stage.steady_time < stage.no_boot_before:
            stage.after(stage.no_boot_before - stage.steady_time, self.boot)
            return
        self.name, self.has_process = next(self._names), True
        stage.note("node starts", self.name)
        self._node_clock = NodeClock(
            self.store,
            self._settings.lease_seconds,
            lambda: stage.clock.now + self.skew_seconds,
            lambda: stage.steady_time,
        )
        self._begin_session()

    def go_down(self, how: str, seconds: float | None = None) -> None:
        stage = self._stage
        stage.note(f"fault: {how}", self.name)
        if how == "clean shutdown" and self.is_running:
            self.shut_down()
        elif how == "power cut":
            # Nothing closes its one connection, so the broker goes on dealing to it for a while.
            held = [each for actor in self._actors.values() for each in actor.subscriptions.values()]
            stage.after(self._seconds_until_dropped(), _close_all, held)
            for actor in self._actors.values():
                actor.subscriptions.clear()
        self.crash()
        self.has_process, self.is_frozen, self.trap, self._interrupted = False, False, None, None
        self._freezes += 1
        stage.after(stage.random.choice((0, 1, 3, 8, 16)) if seconds is None else seconds, self.boot)

    def stand_still(self, how: str, seconds: float) -> None:
        stage = self._stage
        stage.note(f"fault: {how}", self.name, seconds)
        self.is_frozen, self.trap = True, None
        self._freezes += 1
        if (limit := self._seconds_until_dropped()) < seconds:
            stage.after(limit, self._be_dropped, self._freezes)
        stage.after(seconds, self._wake, seconds, self._freezes)

    def stall(self, role: str, seconds: float) -> None:
        """Stops one actor, as a slow turn does. The node keeps its lease and its connections."""
        self._stage.note(f"fault: the {role} stalls", self.name, seconds)
        self.frozen.add(role)
        self._stage.after(seconds, self.frozen.discard, role)

    def _seconds_until_dropped(self) -> float:
        return self._stage.random.uniform(2, 3) * self._settings.heartbeat_seconds

    def _be_dropped(self, freeze: int) -> None:
        if freeze == self._freezes:
            self._stage.note("the broker drops a frozen node", self.name)
            self.return_deliveries()
            self._is_dropped = True

    def _wake(self, seconds: float, freeze: int) -> None:
        stage = self._stage
        if freeze != self._freezes:
            return
        self.is_frozen = False
        current = {Fence(row.shard, row.range_id) for row in self.store.leases.shards()}
        stage.note(
            "node wakes" if current.issuperset(self.fences.values()) else "stale owner wakes", self.name
        )
        # Its actors may run for a while before its lease loop does, and may not have seen the gap.
        delay = stage.random.choice((0, 0.25, 1))
        self._no_tick_before = stage.steady_time + delay
        stage.after(delay, self.look)
        if self._interrupted:
            self.carry_out(*self._interrupted)
            self._interrupted = None
        if seconds > _BREAK_SECONDS and stage.chance(0.5):
            self.notice_break()

    # Sessions, the lease and the clock.

    def look(self) -> None:
        """Does one round of the lease loop."""
        stage = self._stage
        if not self.has_process or self.is_frozen or stage.steady_time < self._no_tick_before:
            return
        if not self.is_up:
            self._begin_session()
        elif self._is_dropped:
            self._end_session("the connection is gone")
        elif stage.steady_time >= self.balancer.renewed_time + self._settings.lease_seconds:
            self._end_session("the lease ran out")
        elif ((fault := self._check_clock()) is not None) != self._stands_by:
            self._hand_over(list(self.fences))
            self._end_session("the clock is in doubt" if fault else "the clock is trusted")
        elif fault:
            self.balancer.keep_standing_by(stage.steady_time, fault)
        else:
            self.tick(stage.steady_time)

    def follow_clock(self) -> None:
        self.lag_seconds = self._clock.now - self._node_clock.now()

    def _keep_lease(self) -> None:
        self.look()
        self._stage.after(self._stage.random.uniform(*_TICK_SECONDS), self._keep_lease)

    def _check_clock(self) -> str | None:
        fault = self._node_clock.check()
        self.follow_clock()
        self.checked_offset = self._stage.clock_offset
        return fault

    def _begin_session(self) -> None:
        stage, fault = self._stage, self._check_clock()
        self._stands_by = fault is not None
        stage.note_company()
        self.start(commands_only=self._stands_by)
        self.balancer.stand_by(stage.steady_time, fault)
        stage.after(0, self.look)

    def _end_session(self, why: str) -> None:
        self._stage.note(f"session ends: {why}", self.name)
        self.crash()
        self.balancer.leave()
        self._stage.after(self._stage.random.uniform(0, 1), self.look)

    def _subscribe(self, role: str, queue: str, prefetch: int) -> None:
        is_shared = role not in topology.SHARDED_ROLES
        super()._subscribe(role, queue, self._tuning.prefetch(prefetch) if is_shared else prefetch)

    def gain(self, fence: Fence) -> None:
        self._stage.note("shard taken", self.name, *fence)
        self._stage.retaken_times.setdefault(fence.shard, self._clock.now)
        super().gain(fence)

    def lose(self, shard: int, *, handing_over: bool = False) -> None:
        self._stage.note("shard handed over" if handing_over else "shard lost", self.name, shard)
        super().lose(shard, handing_over=handing_over)

    def _hand_over(self, shards: list[int]) -> None:
        self._stage.note_turn(self.now, self.checked_offset)
        super()._hand_over(shards)

    # Turns, and the places at which a fault can strike in the middle of one.

    def take_turn(self, role: str) -> None:
        if role == "callback" and self._stage.wanted_holds and self._has_a_completion():
            self._hold_up()
            return
        self._stage.note_turn(self.now, self.checked_offset)
        self.store.trap = self.trap
        try:
            effects = self._actors[role].take_turn(self.now)
        except Killed:
            self.go_down(self.trap)
            return
        finally:
            self.store.trap = None
        sends = [effect for effect in effects if isinstance(effect, Send)] if self.trap else []
        messages = [message for send in sends for message in send.messages]
        is_writer = role in ("invoker", "monitor")
        if messages and self.trap == "crash between commit and publish" and is_writer:
            self.go_down(self.trap)
        elif messages and self.trap == "freeze between commit and publish" and is_writer:
            self._interrupted = role, effects
            self.stand_still(self.trap, self._stage.random.choice((1, 4, 7, 10, 15)))
        elif messages and self.trap == "crash between publish and acknowledgement" and not self._is_dropped:
            for message in messages[: self._stage.random.randint(1, len(messages))]:
                self.broker.publish(message)
            self.go_down(self.trap)
        else:
            self.carry_out(role, effects)

    def _has_a_completion(self) -> bool:
        subscription = self._actors["callback"].subscriptions.get(topology.CALLBACK_QUEUE)
        held = subscription.unacknowledged.values() if subscription else ()
        return any(b"completed" in entry.message.body for entry in held)

    def _hold_up(self) -> None:
        stage = self._stage
        stage.wanted_holds -= 1
        seconds = stage.random.choice((0.5, 0.5, 1, 2)) * self._settings.lease_seconds
        if stage.chance(0.5):
            self.stand_still("freeze with a completion in hand", seconds)
        else:
            self.stall("callback", seconds)

    def carry_out(self, role: str, effects: list[Effect]) -> None:
        """A node that the broker has dropped can still write to the store, but can send nothing."""
        super().carry_out(role, [e for e in effects if not (self._is_dropped and isinstance(e, Send))])


def _close_all(subscriptions: list) -> None:
    for subscription in subscriptions:
        subscription.close()
