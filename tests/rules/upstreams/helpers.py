"""Schedules named "up" and "down", which fall on different shards of a world."""

from tests.support.world import World


def succeed(world: World, time: float, schedule: str = "up") -> None:
    world.complete(world.run(time, schedule).run_id)


def started(world: World, schedule: str = "down") -> list[float]:
    """Returns the nominal times that have been sent, in order."""
    return [start.nominal_time for start in world.starts(schedule)]


def waits_for(run) -> list[tuple[str, str]]:
    return [(each.kind, each.name) for each in run.waiting_for]


def leap(world: World, time: float) -> None:
    """Goes on to a time cheaply, with the node down until just before it."""
    world.restart(down_for=time - 20 - world.now)
    world.advance_to(time)
