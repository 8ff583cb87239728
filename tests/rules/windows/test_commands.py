"""Putting, listing and deleting windows, across shards and nodes."""

from datetime import datetime

import pytest

from dueline.broker import topology
from dueline.definitions.window_reader import read_window
from dueline.messages.names import shard_of
from dueline.rules.windows import Windows, commands
from tests.rules.windows.helpers import delete_window, put_window, started, waits
from tests.support.world_clock import DAY, at

PUT = {"type": "put_window", "window": "upgrade", "definition": {"duration": 100}}


def listed(world, **filters):
    found = world.listing("list_windows", **filters)
    return [(each.window, each.state, each.start_time, each.end_time) for each in found]


def on_another_shard(world):
    """A schedule's name whose shard is not the one that owns the windows."""
    return next(name for name in "abcdefgh" if world.shard_of(name) != shard_of("window:", 2))


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ({}, "duration: is missing"),
        ({"duration": 0}, "duration: expected at least 1 second"),
        ({"duration": 1, "during": "wait"}, 'during: "wait" is unknown'),
        ({"duration": 1, "cron": "0 0 30 2 *"}, "cron: "),
        ({"duration": "2h", "cron": "2 * * * *"}, "so the window would never end"),
        ({"duration": "1d", "cron": "@daily"}, "so the window would never end"),
        ({"duration": 1, "cron": []}, "cron: expected at least one"),
        ({"duration": 1, "label": {}}, 'label: the key "label" is unknown; did you mean "labels"?'),
        ({"duration": 1, "end": "2031-01-01"}, "end: cannot be given together with duration"),
        ({"start": "2031-01-02", "end": "2031-01-01"}, "end: "),
        ({"end": "2001-01-01"}, "end: 2001-01-02T00:00:00Z has passed"),
        ({"duration": 1, "timezone": "Mars"}, "timezone: "),
    ],
)
def test_a_bad_definition_is_refused_with_its_key(world, definition, problem):
    reply = world.request(PUT | {"definition": definition})
    assert (reply.error.code, problem in reply.error.message) == ("invalid", True), reply
    assert listed(world) == []


def test_a_listing_gives_the_present_or_next_span_and_can_be_narrowed(world):
    world.put(labels={"db": "main"})
    put_window(world, "hourly", cron="0 * * * *", duration=60, labels={"db": "other"})
    put_window(world, "now", end=at(500), labels={"db": "main"})
    put_window(world, "past", start=0, duration=10)
    put_window(world, "theirs", namespace="other", duration=10)
    world.advance_to(100)
    assert listed(world, limit=2) == [
        ("hourly", "upcoming", 3600, 3660),
        ("now", "in_force", 0, 500),
        ("past", "over", 0, 10),
    ]
    assert [name for name, *_ in listed(world, schedule="job")] == ["now", "past"]
    assert len(listed(world, namespace="*")) == 4
    delete_window(world, "now")
    assert world.request({"type": "delete_window", "window": "now"}).error.code == "not_found"


@pytest.mark.parametrize(
    ("night", "start", "end"),
    [
        ("2030-03-30T12:00Z", "2030-03-31T01:00Z", "2030-03-31T02:00Z"),  # 02:30 is left out: the jump
        ("2030-10-26T12:00Z", "2030-10-27T00:30Z", "2030-10-27T01:30Z"),  # 02:30 comes twice: the first
    ],
)
def test_a_repeating_window_comes_once_on_the_night_of_a_clock_change(night, start, end):
    night, start, end = (datetime.fromisoformat(time).timestamp() for time in (night, start, end))
    window = read_window({"cron": "30 2 * * *", "timezone": "Europe/Berlin", "duration": "1h"})
    cover = Windows.of("default", {"nightly": window}).cover("default", {})
    assert [period[:2] for period in cover.periods(night, night + DAY, 5)] == [(start, end)]


def test_a_repeated_request_does_not_put_a_deleted_window_again(world):
    assert world.request(PUT | {"request_id": "one"}).ok
    delete_window(world)
    assert world.request(PUT | {"request_id": "one"}).ok
    assert listed(world) == []


def test_a_put_is_answered_only_once_an_order_on_its_way_has_gone_out(world):
    name = on_another_shard(world)
    world.put(name, at=at(1))
    world.queue("executor").hold()
    world.advance_to(1)
    sent = world.send(topology.COMMANDS, PUT)
    world.advance(3)
    assert (world.reply_to(sent), started(world, name)) == (None, [])
    world.heal()
    world.advance(0.2)
    assert (world.reply_to(sent).ok, started(world, name)) == (True, [1])


def test_an_order_that_is_late_for_the_window_s_start_is_dropped_and_sent_afterwards(world):
    world.put(at=at(1))
    put_window(world, start=2, duration=100)
    world.queue("executor").hold()
    world.advance_to(3)
    world.heal()
    world.advance_to(101)
    assert (started(world), waits(world.run(1))) == ([], [("window", "upgrade")])
    world.advance_to(102)
    assert (started(world), waits(world.run(1))) == ([1], [])


def test_a_put_waits_for_a_shard_whose_node_has_not_heard_of_it(world):
    name = on_another_shard(world)
    other = world.add_node()
    other.start()
    other.take(world.shard_of(name))
    world.put(name, at=at(10))
    other.freeze()
    sent = world.send(topology.COMMANDS, PUT)
    world.advance(2)
    assert world.reply_to(sent) is None
    other.thaw()
    world.advance(20)
    assert (world.reply_to(sent).ok, started(world, name)) == (True, [])


@pytest.mark.parametrize("fault", ["lost hint", "crash"])
def test_a_delete_strands_nothing(world, fault, monkeypatch):
    name = on_another_shard(world)
    world.put(name, at=at(1))
    put_window(world, duration=DAY)
    world.advance_to(2)
    monkeypatch.setattr("dueline.actors.invoker.window_commands.WindowCommands.take_messages", lambda *_: ())
    world.request({"type": "delete_window", "window": "upgrade"}, reply=False)
    assert started(world, name) == []
    world.restart() if fault == "crash" else world.advance(5)
    assert started(world, name) == [1]


def test_without_windows_a_burst_reads_them_once(world, monkeypatch):
    world.request(
        [{"type": "put_schedule", "schedule": f"s{n}", "definition": {"at": at(30)}} for n in range(50)]
    )
    world.advance_to(29)  # past the turn that prepares it
    reads = []
    monkeypatch.setattr(world.store.windows, "read", lambda: reads.append(world.now))
    world.advance_to(30)
    assert (len(world.starts()), len(reads) <= 1) == (50, True)


def test_the_number_of_windows_is_limited_and_old_ones_are_forgotten(world, monkeypatch):
    monkeypatch.setattr(commands, "MAX_WINDOWS", 2)
    put_window(world, "short", duration=10)
    put_window(world, "daily", cron="0 2 * * *", duration=10)
    put_window(world, "daily", cron="0 3 * * *", duration=10)
    assert "2 are in force or to come" in world.request(PUT).error.message
    world.restart(down_for=91 * DAY)
    assert world.request(PUT).ok
    assert [(each.name, each.version) for each in world.store.windows.read().revisions] == [
        ("daily", 3),
        ("upgrade", 4),
    ]


@pytest.mark.parametrize(
    "keys", [{"cron": "0 0 * * Mon-Fri"}, {"cron": "0 0 * 1-11 *"}, {"cron": "@daily", "end": "2040-01-01"}]
)
def test_spans_may_touch_if_the_window_ends_some_time(keys):
    assert read_window({"duration": "1d", **keys}).duration_seconds == 86_400
