"""list_schedules and list_runs."""

import pytest

from tests.support.world_clock import at


@pytest.fixture
def world(world):
    world.put("a", every=10, labels={"team": "data", "tier": "1"})
    world.put("b", every=15, labels={"team": "data"}, protocol="send")
    world.put("c", every=10, paused=True)
    world.put("d")
    world.put("a", "default-2", every=30, labels={"team": "data"}, remaining_actions=1)
    world.advance_to(30)
    return world


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({}, "abcd"),
        ({"namespace": "default-2"}, "a"),
        ({"namespace": "def"}, ""),
        ({"namespace": "*"}, "aabcd"),
        ({"schedule": "b"}, "b"),
        ({"labels": {"team": "data"}}, "ab"),
        ({"labels": {"team": "data", "tier": "1"}}, "a"),
        ({"labels": {"team": "1"}}, ""),
        ({"state": "paused"}, "c"),
        ({"state": ["active", "idle"]}, "abd"),
        ({"state": "exhausted", "namespace": "*"}, "a"),
        ({"until": at(40)}, "a"),
        ({"since": at(45)}, "b"),
    ],
)
@pytest.mark.parametrize("limit", [1, 100])
def test_schedules_are_filtered_and_paged(world, filters, names, limit):
    assert "".join(item.schedule for item in world.listing("list_schedules", limit=limit, **filters)) == names


@pytest.mark.parametrize(
    ("filters", "runs"),
    [
        ({}, "b30 a30 a20 b15 a10"),
        ({"schedule": "a"}, "a30 a20 a10"),
        ({"namespace": "default-2"}, "a30"),
        ({"namespace": "*", "since": at(30)}, "b30 a30 a30"),
        ({"state": "queued"}, "a10"),
        ({"state": ["queued", "sent"]}, "b30 b15 a10"),
        ({"labels": {"tier": "1"}}, "a30 a20 a10"),
        ({"since": at(15), "until": at(20)}, "a20 b15"),
        ({"since": at(15.5), "until": at(29.5)}, "a20"),
    ],
)
@pytest.mark.parametrize("limit", [1, 100])
def test_runs_are_filtered_and_paged_newest_first(world, filters, runs, limit):
    items = world.listing("list_runs", limit=limit, **filters)
    assert " ".join(f"{run.schedule}{run.nominal_time:g}" for run in items) == runs


def test_new_runs_do_not_shift_a_later_page(world):
    first = world.command("list_runs", "a", limit=2)
    world.advance(20)
    second = world.command("list_runs", "a", limit=2, page=first.next_page)
    assert ([run.nominal_time for run in second["items"]], second.next_page) == ([10], None)


def test_runs_of_one_second_are_paged_without_loss(world):
    run_ids = {world.trigger("d") for _ in range(12)}
    assert sorted(run.run_id for run in world.listing("list_runs", "d", limit=5)) == sorted(run_ids)


def test_an_edit_replaces_the_labels(world):
    world.put("a", labels={"team": "web"})
    assert [item.schedule for item in world.listing("list_schedules", labels={"team": "data"})] == ["b"]
    assert [item.schedule for item in world.listing("list_schedules", labels={"team": "web"})] == ["a"]


@pytest.mark.parametrize("kind", ["list_runs", "list_schedules"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("state", "finished"),
        ("page", "junk"),
        ("limit", 1_001),
        ("labels", dict.fromkeys(map(str, range(2_000)), "")),
    ],
)
def test_a_bad_filter_is_refused_by_name(world, kind, key, value):
    error = world.request({"type": kind, key: value}).error
    assert error.code in ("invalid", "too_large")
    assert error.message.startswith(f"{key}:")
