"""Times the dashboard's pages on a store of many nightly schedules, each with a month of deadlines.

A page is asked for twice, since the first visitor pays for the totals that later ones reuse.
"""

import argparse
import contextlib
import sqlite3
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.load import put_all
from harness.node_process import NodeProcess
from harness.private_broker import private_broker

from dueline.sdk import Client

_DAYS = 30
_OPEN_RUNS = 2_000
# Each page, with some text that shows that it has its data.
_PAGES = {
    "/schedules": "job-0",
    "/schedules?q=job-77": "job-77",
    "/schedules?q=%C3%9CBER": "über-",
    "/schedules?q=owner%3Danna+m%C3%BCller+7": "job-10007",
    "/schedule?schedule=job-7": "Queued",
    "/runs": "Queued",
    "/deadlines?days=7": "breached",
    "/deadlines": "breached",
    "/deadlines?by=label:team": "By label team",
    "/deadlines?label=team%3Dteam-7": "breached",
    "/deadlines?schedule=job-7": "breached",
    "/": "Running and waiting",
}
# In bulk, since really judging them would take an hour. One in a hundred is breached.
_ADD_DAY = """
INSERT INTO compliance
    (day, key, step, violation_type, outcome, shard, count, first_time, last_time, margin, margin_time)
SELECT :day, key, '', 'END_TIME_BREACH', CASE WHEN random() % 100 = 0 THEN 'no_worker' ELSE 'met' END,
    shard, 1, :time, :time, 60, :time
FROM schedules ORDER BY key
"""


def fill(broker_url: str, directory: Path, count: int) -> None:
    now = datetime.now(UTC)
    nightly = {"cron": f"0 {(now.hour + 12) % 24} * * *", "sla": {"expected_end_time": "+1h"}}
    definitions = {
        f"{'job' if n % 1_000 < 999 else 'über'}-{n}": {
            **nightly,
            "labels": {"team": f"team-{n % 20}", "owner": f"Anna Müller {n % 500}"},
        }
        for n in range(count)
    }
    with NodeProcess(broker_url, directory), Client(broker_url) as client:
        put_all(client, definitions)
        client.send_changes(
            [{"type": "trigger", "schedule": name} for name in list(definitions)[:_OPEN_RUNS]]
        )
    with contextlib.closing(sqlite3.connect(directory / "dueline.db")) as database, database:
        for day in (now - timedelta(back) for back in reversed(range(_DAYS))):
            database.execute(_ADD_DAY, {"day": str(day.date()), "time": int(day.timestamp())})


def seconds_for(node: NodeProcess, path: str) -> float:
    began = time.perf_counter()
    if _PAGES[path] not in node.get(path):
        raise RuntimeError(f"{path} lacks its data")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the store here, and use it again.")
    options = parser.parse_args()
    with private_broker() as (url, temporary):
        directory = options.keep or temporary
        if not (directory / "dueline.db").exists():
            directory.mkdir(parents=True, exist_ok=True)
            fill(url, directory, options.schedules)
        with NodeProcess(url, directory) as node:
            for path in _PAGES:
                first, again = (seconds_for(node, path) for _ in range(2))
                print(f"{first:6.2f} s, then {again:5.2f} s  {path}", flush=True)


if __name__ == "__main__":
    main()
