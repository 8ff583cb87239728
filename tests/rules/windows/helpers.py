from tests.support.world_clock import at


def put_window(world, name="upgrade", start=None, namespace=None, **definition):
    """`start` is in seconds since the origin."""
    definition |= {} if start is None else {"start": at(start)}
    world.command("put_window", None, namespace=namespace, window=name, definition=definition)


def delete_window(world, name="upgrade"):
    world.command("delete_window", None, window=name)


def started(world, schedule="job"):
    return [start.nominal_time for start in world.starts(schedule)]


def waits(run):
    return [(each.kind, each.name) for each in run.waiting_for]


def finish_all(world):
    """Completes every start, and those that this lets go."""
    while starts := world.take_starts():
        for start in starts:
            world.complete(start)
