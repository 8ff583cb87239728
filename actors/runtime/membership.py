"""Tracks which nodes may be holding workers' events, so that a barrier knows whom to wait for."""

from collections.abc import Callable

from ...broker import topology
from ...broker.transport import BrokerError, QueueDepth
from ...messages.internal import Stamp
from ...store.leases.nodes import Leases

# Nodes below this feature level pass markers on without a stamp.
_STAMPING_LEVEL = 2
# Stands for all such nodes, since their markers cannot be told apart.
UNSTAMPED = ""


class Membership:
    """Holds one actor's view of the live nodes, which its shards share.

    The leases show a node from before it subscribes. The broker's count of consumers shows a connection
    that a node has given up but that still holds messages.
    """

    def __init__(
        self, leases: Leases, depth: Callable[[str], QueueDepth | None], node: str, session: str
    ) -> None:
        self._leases = leases
        self._depth = depth
        self._own_name = node
        self._sessions = {node: session}
        self._levels = {node: _STAMPING_LEVEL}
        self._is_read = False
        # Rises whenever messages may have gone back to their queue, behind markers that had passed.
        self.epoch = 0
        # Whether the broker has no consumer of events but the members.
        self.is_complete = False
        self.is_celery_in_use = False

    @property
    def size(self) -> int:
        return len(self._levels)

    def names(self) -> set[str]:
        """Returns the names that must be stamped on markers."""
        return {name if level >= _STAMPING_LEVEL else UNSTAMPED for name, level in self._levels.items()}

    def note(self, stamp: Stamp) -> None:
        """Learns from a marker that has come back."""
        self.is_celery_in_use |= stamp.is_celery_in_use
        if stamp.node in self._levels and self._sessions.get(stamp.node) != stamp.session:
            self._sessions[stamp.node] = stamp.session
            self._begin_epoch()
            self._is_read = False

    def begin_turn(self) -> None:
        self._is_read = False

    def refresh(self) -> None:
        """Reads the leases, at most once a turn. Only after a change does it ask the broker too."""
        if self._is_read:
            return
        self._is_read = True
        levels = self._leases.live_levels() | {self._own_name: _STAMPING_LEVEL}
        if len(levels) > 1:
            # A node that stands by for its clock takes no events.
            for name in self._leases.clock_faults().keys() - {self._own_name}:
                levels.pop(name, None)
        if levels != self._levels:
            self._levels = levels
            self._sessions = {name: self._sessions[name] for name in levels.keys() & self._sessions.keys()}
            self._begin_epoch()
        if not self.is_complete and self._has_no_other_consumers():
            self.epoch, self.is_complete = self.epoch + 1, True

    def _begin_epoch(self) -> None:
        self.epoch, self.is_complete = self.epoch + 1, False

    def _has_no_other_consumers(self) -> bool:
        try:
            depth = self._depth(topology.CALLBACK_QUEUE)
        except BrokerError:
            return False
        return depth is not None and depth.consumers <= self.size
