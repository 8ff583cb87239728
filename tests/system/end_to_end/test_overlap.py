"""The overlap policies, as a worker that holds on to a run sees them."""

import time

import pytest

from tests.support.plain_client import seconds
from tests.system.end_to_end.helpers import runs_in


@pytest.fixture
def hold_first(guest, name):
    """Puts an every-second schedule and leaves its first run open."""

    def put(overlap):
        guest.put(name, every="1s", overlap=overlap, queue=name)
        starts = guest.starts(name)
        first = starts.take()
        assert guest.claim(first, "holder")
        return first, starts

    yield put
    guest.command("delete_schedule", name)


def waiting(client, schedule, count):
    def enough():
        buffer = client.describe(schedule)["buffer"]
        return len(buffer) >= count and buffer

    return client.until(enough, what=f"{count} waiting starts")


def test_skip_drops_the_times_that_come_during_a_run(guest, name, hold_first):
    first, starts = hold_first("skip")
    skipped = runs_in(guest, name, "skipped")[0]
    assert seconds(skipped["nominal_time"]) == seconds(first["nominal_time"]) + 1
    assert (skipped["reason"], skipped["cause"]) == ("overlap", "previous_run")
    assert skipped["blocked_by"] == first["run_id"]
    # Each time is in the buffer for a moment, until the barrier has passed.
    described = guest.until(lambda: (found := guest.describe(name))["buffer"] == [] and found)
    assert [run["run_id"] for run in described["running"]] == [first["run_id"]]
    assert described["info"]["overlap_skipped"] >= 1
    assert len(starts.received) == 1

    guest.complete(first)
    second = starts.take()
    assert second["nominal_time"] > skipped["nominal_time"]
    assert second["desired_time"] == second["actual_time"]


def test_buffer_one_defers_one_start_until_the_close_time_and_skips_the_rest(guest, name, hold_first):
    first, starts = hold_first("buffer_one")
    skipped = runs_in(guest, name, "skipped")[0]
    [deferred] = guest.until(lambda: len(buffer := guest.describe(name)["buffer"]) == 1 and buffer)
    assert (deferred["state"], deferred["attempt"]) == ("deferred", -1)
    assert deferred["desired_time"] == deferred["actual_time"]
    assert deferred["blocked_by"] == first["run_id"]
    due = seconds(first["nominal_time"])
    assert [seconds(run["nominal_time"]) for run in (deferred, skipped)] == [due + 1, due + 2]
    assert len(starts.received) == 1

    close_time = time.time()
    guest.complete(first, time=close_time)
    second = starts.take()
    assert (second["run_id"], second["attempt"]) == (deferred["run_id"], 1)
    assert seconds(second["actual_time"]) == due + 1
    assert seconds(second["desired_time"]) == pytest.approx(close_time, abs=0.001)
    assert guest.run(second)["desired_time"] == second["desired_time"] == guest.run(first)["close_time"]


def test_buffer_all_runs_every_time_in_order_and_one_at_a_time(guest, name, hold_first):
    holder, starts = hold_first("buffer_all")
    line = waiting(guest, name, 3)[:3]
    assert [run["attempt"] for run in line] == [-1, -1, -1]
    for position, expected in enumerate(line, start=1):
        assert len(starts.received) == position
        guest.complete(holder)
        start = starts.take()
        assert start["run_id"] == expected["run_id"]
        assert seconds(start["nominal_time"]) == seconds(holder["nominal_time"]) + 1
        assert start["desired_time"] == guest.run(holder)["close_time"]
        holder = start
    assert guest.ledger(name, state="skipped") == []


def test_allow_all_starts_beside_open_runs_and_records_each_result(guest, name, hold_first):
    first, starts = hold_first("allow_all")
    three = [first, starts.take(), starts.take()]
    due = seconds(first["nominal_time"])
    assert sorted(seconds(start["nominal_time"]) for start in three) == [due, due + 1, due + 2]
    assert all(start["desired_time"] == start["actual_time"] for start in three)
    assert {run["run_id"] for run in guest.describe(name)["running"]} >= {start["run_id"] for start in three}

    for number in (2, 0, 1):
        guest.complete(three[number], result=number)
    assert [guest.run(start)["result"] for start in three] == [0, 1, 2]
