"""list_violations."""

import pytest

from tests.rules.sla.helpers import sla, violations
from tests.support.world_clock import at


@pytest.fixture
def world(world):
    """Three schedules have breached at 60 and 120. The first of "b" was retracted."""
    world.put("a", every=60, labels={"team": "data"}, sla=sla("+5s", "+10s", load=sla("+5s")))
    world.put("b", every=60, sla=sla("+5s"))
    world.put("a", "shop", every=60, labels={"team": "data"}, sla=sla("+5s"))
    world.advance_to(135)
    world.complete(world.run(60, "b"), time=61)
    return world


def test_filters(world):
    def found(schedule=None, **filters):
        return {(v.namespace, v.schedule, v.nominal_time) for v in violations(world, schedule, **filters)}

    a, b, shop = (
        {(*key, time) for time in (60, 120)} for key in (("default", "a"), ("default", "b"), ("shop", "a"))
    )
    assert found() == found(state=["standing", "retracted"]) == a | b
    assert found(namespace="*") == a | b | shop
    assert found(namespace="shop") == found("a", namespace="shop") == shop
    assert found(namespace="*", labels={"team": "data"}) == a | shop
    assert found("b", since=at(120)) == found("b", state="standing") == {("default", "b", 120)}
    assert found("b", until=at(60)) == found(state="retracted") == {("default", "b", 60)}
    assert found("absent") == found(namespace="sho") == set()


@pytest.mark.parametrize("limit", [1, 3, 10])
def test_pages_hold_each_once_newest_first(world, limit):
    listed = world.listing("list_violations", namespace="*", limit=limit)

    assert [violation.nominal_time for violation in listed] == [120] * 5 + [60] * 5
    assert len({violation.id for violation in listed}) == 10


@pytest.mark.parametrize("limit", [1, 100])
def test_a_bound_without_an_offset_is_in_each_schedules_zone(world, limit):
    for name, zone in (("east", "Asia/Tokyo"), ("west", "America/New_York")):
        world.put(name, "zones", every=60, timezone=zone, sla=sla("+5s"))
    world.advance_to(370)

    def found(**bounds):
        listed = world.listing("list_violations", namespace="zones", limit=limit, **bounds)
        return [(violation.schedule, violation.nominal_time) for violation in listed]

    assert found(since="2030-01-07") == [("east", time) for time in (360, 300, 240, 180)]
    assert found(since="2030-01-07T09:06") == [("east", 360)]
    assert found(until="2030-01-06T19:04") == [("west", 240), ("west", 180)]


def test_bad_filters_are_refused_by_name(world):
    for key, value in [
        ("state", "open"),
        ("page", "x"),
        ("page", "[1]"),
        ("limit", 1_001),
        ("since", "soon"),
    ]:
        error = world.request({"type": "list_violations", key: value}).error
        assert (error.code, error.message.partition(":")[0]) == ("invalid", key)
