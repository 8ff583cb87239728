import math


def prune_at(world, time):
    """Leaps to that time, and gives the janitor a second, which is enough for one round."""
    if world.now + 1 < time:
        world.advance(1)  # a round that is under way ends first
    world.advance_to(time, stride=math.inf)
    world.advance(1)


def row_count(place, table):
    return place.execute(f"SELECT count(*) FROM {table}")[0][0]
