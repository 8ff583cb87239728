from dueline.broker import topology
from dueline.messages.names import shard_of
from dueline.rules.pools.model import pool_key

KEY = pool_key("default", "db")


def put_pool(world, name="db", namespace=None, **definition):
    world.command("put_pool", None, namespace=namespace, pool=name, definition=definition)


def pool(world, name="db"):
    (found,) = world.command("list_pools", None, pool=name)["items"]
    return found


def trigger_each(world, *names, **definition):
    """Puts a schedule in the pool for each name, triggers them in order, and returns the runs' ids."""
    for name in names:
        world.put(name, **{"pool": "db", **definition})
    return [world.trigger(name) for name in names]


def trigger_many(world, count, name="job", **definition):
    world.put(name, **{"pool": "db", "overlap": "allow_all", **definition})
    return [reply.result.run_id for reply in world.request([{"type": "trigger", "schedule": name}] * count)]


def started(world):
    return [start.schedule for start in world.starts()]


def waits(run):
    return [(each.kind, each.name) for each in run.waiting_for]


def one_by_one(world):
    """Completes starts until none comes, and checks that each came alone."""
    done = []
    while starts := world.take_starts():
        (start,) = starts
        world.complete(start)
        done.append(start)
    return done


def owner_queue(world):
    return world.broker.queues[topology.shard_queue("invoker", shard_of(KEY, world.store.shard_count))]


def split_nodes(world):
    """Gives the pool's shard to one node and the other shard to another, and returns names in the other."""
    own = shard_of(KEY, 2)
    world.stop()
    world.node.start([own])
    world.add_node().start([1 - own])
    world.advance(1)
    return [name for name in (f"job{number}" for number in range(40)) if world.shard_of(name) != own]


def assert_unused(world):
    assert world.store.pools.grants(KEY) == []
    assert world.store.pools.backlog(KEY).size == 0
    records = (
        each.record for each in world.store.schedules.load(world.store.schedules.keys_after("", 99)).values()
    )
    assert [r.key for r in records if r.pool_waiters or r.holder or r.unslotted] == []
