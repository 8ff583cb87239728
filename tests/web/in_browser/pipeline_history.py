"""A store with five nights of a pipeline, made by the real actors on a virtual clock. The last one failed."""

import heapq
import itertools
import random
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tests.support.world import World
from tests.support.world_clock import DAY, HOUR, MINUTE, ORIGIN

NIGHTS = 5
# None of them changes its clocks.
_ZONES = ("Africa/Johannesburg", "America/Phoenix", "Asia/Tokyo")
_STEPS = {
    "orders": {},
    "customers": {"retry": {"tries": 3, "backoff": "5m"}},
    "prices": {},
    "join": {"after": ["orders", "customers"]},
    "revenue": {"after": ["join", "prices"], "sla": {"expected_end_time": "03:20"}},
    "churn": {"after": ["join"]},
    "publish": {"after": ["revenue", "churn"]},
    "clean-up": {"after": ["publish"], "when": "finished"},
}
_MINUTES = {"orders": 24, "customers": 15, "prices": 9, "join": 21, "revenue": 27, "churn": 16, "publish": 8}
# By nights before the last, step and try.
_FAILURES = {(0, "customers", 1), (0, "publish", 1), (1, "churn", 1)}


def write_pipeline_history(folder, store_url):
    """Returns the last due time. It is daytime in its zone, so no other comes during a test."""
    end, chance = time.time() - ORIGIN, random.Random(3)
    now = next(moment for zone in _ZONES if 8 <= (moment := datetime.now(ZoneInfo(zone))).hour < 22)
    last = now.replace(hour=2, minute=0, second=0, microsecond=0)
    nights = [(last - timedelta(days=back)).timestamp() - ORIGIN for back in reversed(range(NIGHTS))]
    events, order = [], itertools.count()

    def later(seconds, call, *arguments, **fields):
        heapq.heappush(events, (world.now + seconds, next(order), lambda: call(*arguments, **fields)))

    def work(start):
        back = round((nights[-1] - world.now) / DAY)
        fails = (back, start.task, start.try_number) in _FAILURES
        seconds = _MINUTES.get(start.task, 3) * MINUTE * chance.uniform(0.9, 1.1)
        waiting = 4 * MINUTE if (back, start.task) == (0, "revenue") else 2
        ending = {"error": "the warehouse refused the upload"} if fails else {}
        later(waiting, world.claim, start, worker="worker-1")
        later(waiting + round(seconds), world.complete, start, "failed" if fails else "succeeded", **ending)
        if fails:
            later(waiting + round(seconds) + 5 * MINUTE, lambda: None)

    with World(folder, start=nights[0] - HOUR, store_url=store_url) as world:
        shared = {"cron": "0 2 * * *", "timezone": str(now.tzinfo), "heartbeat_timeout": "12h"}
        world.put("exchange-rates", **shared)
        world.put(
            "sales", **shared, steps=_STEPS, after=["exchange-rates"], sla={"expected_end_time": "04:00"}
        )
        world.put("sales-report", **shared, after=["sales"], upstream_timeout="3h")
        for night in nights:
            later(night - world.now, lambda: None)
        later(end - world.now, lambda: None)
        while events:
            world.advance_to(max(events[0][0], world.now) + 0.01, stride=DAY)
            while events and events[0][0] <= world.now:
                heapq.heappop(events)[2]()
            world.advance(0.5)
            for start in world.take_starts():
                work(start)
    return last
