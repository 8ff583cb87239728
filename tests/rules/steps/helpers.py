"""A nightly pipeline, and ways to work on its steps."""

NIGHTLY = {
    "orders": {},
    "customers": {},
    "transform": {"after": ["orders", "customers"]},
    "report": {"after": ["transform"]},
    "clean-up": {"after": ["transform"], "when": "finished"},
}
CHAIN = {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}}


def begin(world, steps, **definition):
    """Puts an hourly schedule, and goes to its first due time."""
    world.put(every=3600, steps=steps, **definition)
    world.advance_to(3590, stride=3590)
    world.advance_to(3600)


def started(world):
    return [start.step for start in world.starts()]


def start_of(world, step):
    return [start for start in world.starts() if start.step == step][-1]


def finish(world, *steps, status="succeeded", **fields):
    for step in steps:
        assert world.complete(start_of(world, step), status, **fields).ok


def states(world, which=3600):
    steps = world.run(which).steps
    return {name: f"{s.state}: {s.reason}" if s.reason else s.state for name, s in steps.items()}
