"""The storm: what goes wrong in one seed, and when."""

from dueline.broker import topology
from dueline.broker.transport import Outgoing
from dueline.messages.internal import (
    PoolChanged,
    UpstreamChanged,
    WatchUpstream,
    WindowsChanged,
    decode_batch,
)
from tests.simulator.node import SimulatedNode
from tests.simulator.stage import Stage, Storm
from tests.simulator.workers import REPORT_NAME

_TRAPS = (
    "crash before a commit",
    "crash just after a commit",
    "crash between commit and publish",
    "crash between publish and acknowledgement",
    "freeze between commit and publish",
)
_FAULTS = (
    *("crash", "cut_power", "shut_down", "trap", "trap", "trap", "trap"),
    *("freeze_briefly", "freeze_briefly", "freeze_briefly", "freeze", "freeze", "freeze", "stall", "stall"),
    *("hold_a_report",) * 5,
    *("step_clock", "jump_and_return", "spoil_node_clock", "spoil_queue", "spoil_queue"),
)
# Within the tolerance, and within the closer agreement that a node needs after it has stood by.
_STANDING_SKEWS = (-1.375, -0.5, 0, 0.5, 1.375)
_LEAP_SECONDS = 3_600
# These only say that there is something new to read in the store.
_WAKE_UPS = (PoolChanged, UpstreamChanged, WatchUpstream, WindowsChanged)


class Faults:
    def __init__(self, stage: Stage, nodes: list[SimulatedNode], storm: Storm) -> None:
        self._stage = stage
        self._nodes = nodes
        # How far the store's clock is ahead of the right time.
        self.store_error_seconds = 0.0
        self._is_a_clock_wrong = False
        chance = stage.random
        # Each seed has a climate of its own, so that one kind of fault does not always hide another.
        self._loss, self._duplication, self._delay = (chance.choice((0, 0.02, 0.08)) for _ in range(3))
        faults = (*_FAULTS, "purge", "purge")
        if stage.chance(0.5):
            stage.note("the queues lose and reorder nothing")
            self._loss, self._delay, faults = 0, 0, _FAULTS
            stage.has_sound_queues = True
        self._wake_up_loss = chance.choice((0, 0, 0, 0.3, 0.8)) if stage.has_pipelines else 0
        # Other faults wake every dependant anyway, so only a seed without them depends on the sweeps.
        is_quiet = stage.has_pipelines and stage.has_sound_queues and stage.chance(0.25)
        if is_quiet:
            stage.note("most wake-ups are lost, and little else")
            self._wake_up_loss = 0.9
        stage.broker.fate_of_new_queues = self._fate
        if stage.chance(0.3):
            stage.after(0, self._skew_clocks)
        for _ in range(0 if is_quiet else chance.randint(2, 6)):
            stage.after(storm.moment(), getattr(self, f"_{chance.choice(faults)}"))
        if stage.has_pipelines and stage.chance(0.25):
            stage.after(storm.moment(), self._send_workers_away)
        if storm.has_outage:
            stage.after(storm.gap_time, self._stop_all, storm.gap_seconds)
        if storm.has_leap:
            # No other fault of a clock comes with it.
            self._is_a_clock_wrong = True
            stage.after(storm.gap_time, stage.note, "fault: a leap that is believed")
            stage.after(storm.gap_time, self._step, _LEAP_SECONDS)
            stage.after(storm.gap_time + storm.gap_seconds, self._step, -_LEAP_SECONDS)
        stage.after(storm.seconds, self._end)

    def _fate(self, message: Outgoing) -> list[float]:
        """A message that is delayed is overtaken by those behind it."""
        stage = self._stage
        if stage.is_calm:
            return [0]
        if self._wake_up_loss and _is_wake_up(message) and stage.chance(self._wake_up_loss):
            # It is not noted as a fault, since the sweeps must keep their time however many are lost.
            stage.note("a wake-up is lost", message.routing_key)
            return []
        draw, where = stage.random.random(), message.routing_key or message.exchange
        if draw < self._loss:
            stage.note("fault: message lost", where, *self._harm(message))
            return []
        if draw < self._loss + self._duplication:
            stage.note("fault: message duplicated", where)
            return [0, stage.random.choice((0, 0.25, 2, 9))]
        if draw < self._loss + self._duplication + self._delay:
            stage.note("fault: message delayed and reordered", where, *self._harm(message))
            return [stage.random.choice((0.25, 1, 3, 12))]
        return [0]

    def _harm(self, message: Outgoing) -> list[str]:
        """Excuses the verdicts that overlook the workers' reports in a message, and returns their names."""
        is_forwarded = message.routing_key.startswith("dueline.invoker.")
        if not (
            message.exchange == topology.EVENTS
            or message.routing_key == topology.CELERY_QUEUE
            or is_forwarded
        ):
            return []
        names = [name.decode() for name in REPORT_NAME.findall(message.body)]
        self._stage.harmed_reports.update(names)
        return names

    # Nodes.

    def _victims(self, *, prefers_owner: bool = True) -> list[SimulatedNode]:
        """Returns one running node, or none."""
        running = [node for node in self._nodes if node.is_running]
        candidates = [node for node in running if node.fences and prefers_owner] or running
        return self._stage.random.sample(candidates, min(1, len(candidates)))

    def _crash(self) -> None:
        for node in self._victims():
            node.go_down("crash")

    def _cut_power(self) -> None:
        for node in self._victims(prefers_owner=False):
            node.go_down("power cut")

    def _shut_down(self) -> None:
        for node in self._victims():
            node.go_down("clean shutdown")

    def _stop_all(self, seconds: float) -> None:
        stage = self._stage
        stage.note("fault: long outage", seconds)
        stage.no_boot_before = max(stage.no_boot_before, stage.steady_time + seconds)
        for node in self._nodes:
            if node.has_process:
                node.go_down(stage.random.choice(("crash", "clean shutdown")))

    def _freeze_briefly(self) -> None:
        for node in self._victims(prefers_owner=False):
            share = self._stage.random.choice((0.25, 0.375, 0.5))
            node.stand_still("freeze under the lease", share * node.settings.lease_seconds)

    def _freeze(self) -> None:
        for node in self._victims(prefers_owner=self._stage.chance(0.5)):
            seconds = node.settings.lease_seconds + self._stage.random.choice((0, 3, 6, 11))
            node.stand_still("freeze past the lease", seconds)

    def _stall(self) -> None:
        chance = self._stage.random
        for node in self._victims(prefers_owner=False):
            role = chance.choice(("callback", "callback", "callback", "invoker", "executor", "generator"))
            node.stall(role, chance.choice((2, 5, 12, 20)))

    def _hold_a_report(self) -> None:
        """Aims at the barrier: the next node that is dealt a completion stops before it passes it on."""
        self._stage.wanted_holds += 1

    def _trap(self) -> None:
        for node in self._victims():
            node.trap = self._stage.random.choice(_TRAPS)

    # Clocks.

    def _skew_clocks(self) -> None:
        self._stage.has_sound_clocks = False
        for node in self._nodes:
            node.skew_seconds = self._stage.random.choice(_STANDING_SKEWS)
        self._stage.note("fault: clocks differ a little", *(node.skew_seconds for node in self._nodes))

    def _step_clock(self) -> None:
        """Every clock jumps for good, the workers' too. Sometimes a second jump undoes the first."""
        stage = self._stage
        if not self._is_a_clock_wrong:
            self._step(seconds := stage.random.choice((-20, -8, -2, 2, 8, 20)))
            if seconds > 0 and stage.chance(0.3):
                self._is_a_clock_wrong = True
                stage.after(seconds + stage.random.uniform(1, 6), self._undo_step, seconds)

    def _undo_step(self, seconds: float) -> None:
        self._is_a_clock_wrong = False
        self._step(-seconds)

    def _step(self, seconds: float) -> None:
        self._stage.note(f"fault: clock jumps {'back' if seconds < 0 else 'forwards'}", seconds)
        self._stage.step_clock(seconds)
        self._stage.has_sound_clocks = False
        self._let_nodes_look()

    def _spoil_node_clock(self) -> None:
        chance = self._stage.random
        for node in self._victims():
            if not self._is_a_clock_wrong:
                seconds = chance.choice((-3_600, -30, -4, 4, 30, 3_600))
                self._stage.note("fault: a node's clock is wrong", node.name, seconds)
                self._shift_for(chance.uniform(1, 15), [node], seconds, 0)

    def _jump_and_return(self) -> None:
        """The store's clock jumps, alone or with the nodes', and returns before it is believed."""
        stage = self._stage
        if not self._is_a_clock_wrong:
            seconds, duration = stage.random.choice((-3_600, -30, 30, 86_400)), stage.random.uniform(1, 15)
            nodes = self._nodes if stage.chance(0.5) else []
            stage.note("fault: the store's clock jumps and returns", seconds, "all" if nodes else "alone")
            if nodes:
                # A new process could not tell the jump from an outage.
                stage.no_boot_before = max(stage.no_boot_before, stage.steady_time + duration + 1)
            self._shift_for(duration, nodes, seconds, seconds)

    def _shift_for(self, duration: float, nodes: list[SimulatedNode], skew: float, error: float) -> None:
        def shift(sign: int) -> None:
            self._is_a_clock_wrong = sign > 0
            self.store_error_seconds += sign * error
            for node in nodes:
                node.skew_seconds += sign * skew
            self._let_nodes_look()

        shift(1)
        self._stage.after(duration, self._stage.note, "the clocks are right again")
        self._stage.after(duration, shift, -1)

    def _let_nodes_look(self) -> None:
        """A real node checks its clock five times a second."""
        for node in self._nodes:
            node.follow_clock()
            self._stage.after(self._stage.random.choice((0, 0.25)), node.look)

    # Queues.

    def _purge(self) -> None:
        queues = self._stage.broker.queues
        if names := [name for name, queue in queues.items() if len(queue) and name != topology.NOTICES]:
            name = self._stage.random.choice(names)
            harmed = [report for entry in queues[name].entries for report in self._harm(entry.message)]
            self._stage.note("fault: queue purged", name, *harmed)
            queues[name].purge()

    def _spoil_queue(self) -> None:
        stage = self._stage
        name = stage.random.choice((topology.work_queue("claiming"), topology.work_queue("mixed")))
        queue, how = (
            stage.broker.queues[name],
            stage.random.choice(("refuses", "is deleted", "confirms late")),
        )
        stage.note(f"fault: work queue {how}", name)
        if how == "refuses":
            queue.refuse()
        elif how == "is deleted":
            queue.delete()
        else:
            queue.confirm_after(stage.random.choice((2, 9)))
        stage.after(stage.random.uniform(3, 14), self._mend, queue)

    def _send_workers_away(self) -> None:
        stage = self._stage
        name = stage.random.choice((topology.work_queue("claiming"), topology.work_queue("mixed")))
        stage.note("fault: a queue's workers are away", name)
        stage.broker.queues[name].hold()
        stage.after(stage.random.uniform(4, 14), self._mend, stage.broker.queues[name])

    def _mend(self, queue) -> None:
        queue.heal()
        queue.fate = self._fate

    def _end(self) -> None:
        self._stage.note("the faults end")
        self._stage.is_calm, self._stage.wanted_holds = True, 0
        for node in self._nodes:
            node.trap = None


def _is_wake_up(message: Outgoing) -> bool:
    return message.routing_key.startswith("dueline.invoker.") and all(
        isinstance(item, _WAKE_UPS) for item in decode_batch(message.body).items
    )
