"""A store with a month of believable history that ends now, made by the real actors on a virtual clock."""

import heapq
import itertools
import random
import time

from tests.support.world import World
from tests.support.world_clock import DAY, HOUR, MINUTE, ORIGIN

SHARD_COUNT = 4

# Each definition, with the minutes that its job usually takes.
_SCHEDULES = {
    "warehouse-load": (
        38,
        {
            "cron": "0 * * * *",
            "timezone": "Europe/Berlin",
            "description": "Copies the last hour's orders into the warehouse.",
            "overlap": "buffer_one",
            "catchup_window": "30m",
            "labels": {"team": "data"},
            "sla": {"expected_start_time": "+10m", "expected_end_time": "+55m"},
        },
    ),
    "nightly-report": (
        50,
        {
            "cron": "30 23 * * Mon-Fri",
            "timezone": "Europe/Berlin",
            "input": {"region": "eu"},
            "labels": {"team": "data"},
            "sla": {"expected_start_time": "23:45", "expected_end_time": "01:30"},
        },
    ),
    "database-backup": (20, {"cron": "0 3 * * *", "sla": {"expected_end_time": "04:00"}}),
    "exchange-rates": (2, {"cron": "5 16 * * *", "sla": {"expected_end_time": "+15m"}}),
    "settle-payments": (
        12,
        {"cron": "0 6 * * *", "timezone": "America/New_York", "sla": {"expected_end_time": "06:30"}},
    ),
    "weekly-digest": (5, {"cron": "0 8 * * Mon", "labels": {"team": "growth"}}),
}
# The hourly schedule's last hours, oldest first: minutes in the queue, minutes of work, and the outcome.
_LATEST_LOADS = [
    *[(0.05, minutes, "succeeded") for minutes in (36, 41)],
    (0.05, 97, "succeeded"),
    (0.05, 38, "succeeded"),  # never begins: it expires behind the long one
    (0.05, 40, "succeeded"),
    (0.05, 11, "failed"),
    (0.05, 68, "succeeded"),
    (0.05, 39, "succeeded"),
    (14, 35, "succeeded"),
    *[(0.05, minutes, "succeeded") for minutes in (37, 34)],
]
_HOURS_OF_LOADS = 24


def write_history(folder):
    """Returns the store's URL."""
    end = time.time() - ORIGIN
    url, chance = f"sqlite:///{folder}/dueline.db", random.Random(6)
    loads_from = end // HOUR * HOUR - _HOURS_OF_LOADS * HOUR
    loads = {end // HOUR - back: plan for back, plan in enumerate(reversed(_LATEST_LOADS))}
    events, order = [], itertools.count()

    def later(seconds, call, *arguments, **fields):
        heapq.heappush(events, (world.now + seconds, next(order), lambda: call(*arguments, **fields)))

    def put(name):
        world.put(name, **_SCHEDULES[name][1], heartbeat_timeout="12h")

    def work(start):
        usual = _SCHEDULES[start.schedule][0]
        plan = (0.05, usual * (4 if chance.random() < 0.05 else chance.uniform(0.8, 1.2)), "succeeded")
        if start.schedule == "warehouse-load":
            plan = loads.get(start.nominal_time // HOUR, (0.05, usual, "succeeded"))
        waiting, working, status = plan
        ending = {"result": {"rows": 48_211}} if status == "succeeded" else {"error": "connection reset"}
        later(waiting * MINUTE, world.claim, start, worker="worker-1")
        later((waiting + working) * MINUTE, world.complete, start, status, **ending)

    with World(folder, shard_count=SHARD_COUNT, start=end - 30 * DAY, store_url=url) as world:
        for name in list(_SCHEDULES)[1:]:
            put(name)
        world.put("resize-images", queue="images")
        later(loads_from - world.now - MINUTE, put, "warehouse-load")
        later(29 * DAY, world.command, "pause", "weekly-digest", note="Until the new template is approved")
        later(30 * DAY - 10 * MINUTE, world.trigger, "resize-images")
        while world.now < end - 1:
            due = [c.next_time for c, _ in world.store.schedules.cursors(f"default/{n}" for n in _SCHEDULES)]
            tables = (world.store.deadlines, world.store.schedules)
            timers = [table.first_wake_time(shard) for table in tables for shard in range(SHARD_COUNT)]
            wakes = [moment - ORIGIN for moment in due + timers if moment]
            moment = min(end, *wakes, events[0][0] if events else end)
            world.advance_to(max(moment, world.now) + 0.01, stride=DAY)
            while events and events[0][0] <= world.now:
                heapq.heappop(events)[2]()
            for start in world.take_starts():
                work(start)
    return url
