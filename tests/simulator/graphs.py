"""Draws what makes a schedule part of a pipeline: its steps, its upstreams and its pool."""

import random
from collections.abc import Sequence

from tests.simulator.producers import Plan
from tests.simulator.stage import CELERY_QUEUE

_WHENS = ("succeeded",) * 4 + ("finished", "failed")


def draw_steps(chance: random.Random, definition: dict, pools: Sequence[str], *, with_celery: bool) -> dict:
    """Returns a graph of steps, which are not listed in the order in which they run."""
    names = chance.sample("pqrstu", chance.choice((1, 2, 3, 3, 4, 4, 5)))
    steps = {}
    for place, name in enumerate(names):
        step = _draw_job(chance, definition, with_celery=with_celery) | draw_pool(chance, pools, 0.4)
        if after := chance.sample(names[:place], min(place, chance.choice((0, 1, 1, 1, 2, 2, 3)))):
            step |= {"after": after, "when": chance.choice(_WHENS)}
        if chance.random() < 0.15:
            kind = chance.choice(("expected_start_time", "expected_end_time"))
            step["sla"] = {kind: f"+{chance.randint(2, 8)}s"}
        steps[name] = step
    return dict(sorted(steps.items()))


def _draw_job(chance: random.Random, definition: dict, *, with_celery: bool) -> dict:
    """Returns the keys in which a step differs from its schedule."""
    step, draw = {}, chance.random()
    if draw < 0.3 and with_celery:
        step = {"protocol": "celery", "queue": CELERY_QUEUE, "timeout": chance.choice((3, 5, 9))}
    elif draw > 0.7:
        claims = not definition["claims"]
        step = {
            "claims": claims,
            "queue": "claiming" if claims else "mixed",
            "timeout": chance.choice((3, 9)),
        }
    if chance.random() < 0.25:
        step["retry"] = {"tries": chance.randint(1, 3), "backoff": chance.randint(1, 2)}
    return step


def draw_pool(chance: random.Random, pools: Sequence[str], probability: float) -> dict:
    if not pools or chance.random() > probability:
        return {}
    return {"pool": chance.choice(pools), "priority": chance.choice((0, 0, 0, 1, -1))}


def draw_upstreams(chance: random.Random, plan: Plan) -> dict:
    """Returns `after` and the keys that go with it. An edit may drop an upstream, or all of them."""
    after = []
    for upstream in plan.upstreams:
        link = {"schedule": upstream.name}
        if upstream.namespace != plan.namespace:
            link["namespace"] = upstream.namespace
        if chance.random() < 0.3:
            link["match"] = "latest"
        if chance.random() < 0.2:
            link["offset"] = f"{chance.choice((-7, -3, -1, 2, 4))}s"
        if chance.random() < 0.93:
            after.append(upstream.name if len(link) == 1 else link)
    keys = {"after": after}
    if chance.random() < 0.7:
        keys["upstream_timeout"] = chance.choice((4, 8, 14, 20))
    if chance.random() < 0.25:
        keys["on_upstream_timeout"] = "run"
    return keys if after else {}
