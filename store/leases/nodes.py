"""Records nodes and their shards. A lease lets a shard be taken; only a fence keeps a stale owner out."""

from collections.abc import Callable, Iterable

from ...messages.features import LEVEL
from ...rules.cluster.backlog import ShardMetadata
from ...rules.cluster.balancing import ShardRow
from ..database import Database
from ..records import unpack_metadata
from ..shard.writes import Fence
from .clocks import Clocks

_FORGET_NODES_AFTER_SECONDS = 86_400.0


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        # The store's own clock, so that nodes need not agree on the time.
        self.clock: Callable[[], float] = lambda: float(database.rows("now")[0][0])
        self.clocks = Clocks(database)

    def renew(self, node: str, seconds: float) -> None:
        expires = self.clock() + seconds
        self._write("renew_lease", node, expires, LEVEL, expires, None, None)

    def stand_by(self, node: str, seconds: float, clock_fault: str | None = None) -> None:
        """Lists the node as live, but as one that takes no shards. Frees any that it has."""
        now = self.clock()
        with self._database.writing():
            self._database.rows("renew_lease", (node, now, LEVEL, now, now + seconds, clock_fault))
            self._database.rows("release_shards_of", (node,))

    def live_nodes(self) -> list[str]:
        """Returns the nodes that may hold messages from the shared queues, whether they serve or stand by."""
        return list(self.live_levels())

    def serving_nodes(self) -> list[str]:
        """Returns the live nodes among which the shards are shared."""
        return [name for (name,) in self._database.rows("serving_nodes", (self.clock(),))]

    def clock_faults(self) -> dict[str, str]:
        """Returns what is wrong with the time on each node that stands by because of it."""
        return dict(self._database.rows("clock_faults", (self.clock(),)))

    def live_levels(self) -> dict[str, int]:
        """Returns the feature level of each live node."""
        return dict(self._database.rows("live_levels", (self.clock(),)))

    def shards(self) -> list[ShardRow]:
        return [ShardRow(*row) for row in self._database.rows("shards")]

    def unowned_since(self, shards: Iterable[int]) -> dict[int, float | None]:
        """Returns when the lease on each of these shards ran out, or None for one that was given up."""
        expired: dict[int, float] = dict(self._database.rows("lease_ends"))
        return {shard: expired.get(shard) for shard in shards}

    def metadata(self) -> dict[int, ShardMetadata]:
        return {shard: unpack_metadata(record) for shard, record in self._database.rows("metadata")}

    def take(self, row: ShardRow, node: str, *, raise_by: int = 1) -> Fence | None:
        """Takes a shard and returns its fence, or None if another node has taken it since `row` was read."""
        if row.owner not in (None, node):
            self._database.rows("end_transactions_of", (row.owner,))
        fence = Fence(row.shard, row.range_id + raise_by)
        with self._database.writing():
            if not self._database.rows("lock_shard", (row.shard, row.range_id)):
                return None
            self._database.rows("take_shard", (node, fence.range_id, fence.range_id, fence.shard))
        return fence

    def release(self, fence: Fence) -> None:
        self._write("release_shard", *fence)

    def leave(self, node: str) -> None:
        """Ends the node's lease and frees its shards at once."""
        forgotten = self.clock() - _FORGET_NODES_AFTER_SECONDS
        self._write("remove_node", node, forgotten)
        self._write("release_shards_of", node)

    def end_all(self) -> None:
        self._write("remove_all_nodes")

    def end_those_past(self, time: float) -> None:
        """Ends the leases that last past a time."""
        self._write("remove_nodes_past", time)

    def _write(self, name: str, *parameters: object) -> None:
        with self._database.writing():
            self._database.rows(name, parameters)
