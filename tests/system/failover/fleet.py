"""Several nodes on one database and one virtual host."""

import contextlib
from collections import Counter

import psycopg

from tests.support.node import NodeProcess
from tests.support.waiting import until

SHARDS = 6
# Longer than any test waits, so a shard that moves has not moved because a lease ran out.
ENDLESS_LEASE = "10m"


class Fleet:
    def __init__(self, stack, broker_url, store_url, directory):
        self.broker_url = broker_url
        self.directory = directory
        self.nodes = []
        self._stack = stack
        self._store_url = store_url

    def start(self, count, lease):
        """All at the same moment."""
        flags = ("--shards", str(SHARDS), "--lease", lease)
        names = [f"node-{len(self.nodes) + number}" for number in range(count)]
        nodes = [
            NodeProcess(self.broker_url, self.directory, *flags, store=self._store_url, name=n) for n in names
        ]
        self.nodes += [self._stack.push(node.start(wait=False)) for node in nodes]
        for node in nodes:
            node.await_ready()
        return nodes

    def sql(self, statement, *parameters):
        with psycopg.connect(self._store_url, autocommit=True) as connection:
            return connection.execute(statement, parameters).fetchall()

    @contextlib.contextmanager
    def leases_locked(self):
        """Holds up every renewal. Barriers can still read who is live."""
        with psycopg.connect(self._store_url) as connection:
            connection.execute("LOCK TABLE nodes IN EXCLUSIVE MODE")
            yield

    def await_shared_by(self, *nodes):
        """Until these nodes serve equal parts. Returns each shard's owner and range_id."""
        share = SHARDS // len(nodes)

        def rows_once_even():
            rows = self.sql("SELECT shard, owner, range_id FROM shards")
            is_even = Counter(owner for _, owner, _ in rows) == {name_of(node): share for node in nodes}
            is_served = is_even and all(node.metric("dueline_shards_owned") == share for node in nodes)
            return is_served and {shard: (owner, range_id) for shard, owner, range_id in rows}

        return until(rows_once_even, what="the shards to even out")


def name_of(node):
    return until(lambda: node.logged("node_ready"))[-1]["node"]
