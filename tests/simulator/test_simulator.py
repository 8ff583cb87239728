"""The quick set of seeds, and the proof that the simulator can fail."""

import os
import random
import sqlite3
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from dueline.actors import monitor as monitor_shard
from dueline.actors.metrics import Metrics
from dueline.actors.runtime.barrier import Barrier
from dueline.rules.cluster import clocks
from dueline.rules.runs import admission, buffer, events, overlap, transition
from dueline.rules.sla import judging
from dueline.store.shard.schedules import Schedules
from tests.simulator.simulation import Simulation
from tests.simulator.stage import BrokenPromise, Storm
from tests.simulator.store import MemoryDatabase

QUICK_SEED_COUNT = 100
MOST_SEEDS = 1000
PLAIN_SEEDS = range(0, MOST_SEEDS, 2)
MUST_BE_REACHED = {
    "a completion is put off",
    "a confirm is put off",
    "a crash loses metrics",
    "a line's tail stays in the store",
    "a message waits for bulk work",
    "a prepared transition is used",
    "a wake-up is lost",
    "claim refused",
    "command backfill",
    "command delete_schedule",
    "command pause",
    "command trigger",
    "deadline excused: its run was withdrawn",
    "fault: a node's clock is wrong",
    "fault: clean shutdown",
    "fault: clock jumps back",
    "fault: clock jumps forwards",
    "fault: crash between commit and publish",
    "fault: crash",
    "fault: freeze past the lease",
    "fault: freeze under the lease",
    "fault: freeze with a completion in hand",
    "fault: long outage",
    "fault: message delayed and reordered",
    "fault: message duplicated",
    "fault: message lost",
    "fault: power cut",
    "fault: the store's clock jumps and returns",
    "ledger lost",
    "ledger missed: buffer_expired",
    "ledger missed: buffer_overrun",
    "ledger missed: upstream_timeout",
    "ledger retrying",
    "ledger skipped: by_request",
    "ledger skipped: overlap",
    "ledger skipped: overlap, as a range",
    "ledger skipped: replaced",
    "ledger timed_out",
    "pool: deleted",
    "pool: is full, and more wait",
    "pool: lets a step in",
    "pool: lets in a start of another node",
    "pool: starts are spaced by a rate",
    "rerun: as asked",
    "schedule with backend v1",
    "schedule with protocol watch",
    "session ends: the clock is in doubt",
    "stale owner wakes",
    "step skipped: upstream_failed",
    "step: joins several",
    "the broker drops a frozen node",
    "the queues lose and reorder nothing",
    "upstreams: needed another node",
    "upstreams: needed several times of one",
    "verdict checked",
    "violation END_TIME_BREACH of a step",
    "violation retracted",
    "wait: a run waits for its window",
    "worker dies",
    "write refused by the fence",
}


def test_the_quick_seeds_keep_every_promise_and_reach_every_kind_of_trouble(tmp_path):
    """It goes on past them if it must, since a change to the code alters what each seed reaches."""
    reached = Counter()
    for seed in range(MOST_SEEDS):
        if seed >= QUICK_SEED_COUNT and reached.keys() >= MUST_BE_REACHED:
            break
        simulation = Simulation(seed, tmp_path)
        try:
            simulation.run()
        except Exception as error:
            error.add_note(f"To replay it: scripts/simulate --seed {seed}")
            raise
        reached += simulation.stage.reached
    assert MUST_BE_REACHED - reached.keys() == set()


def test_seeds_replay_alike_in_any_process_and_any_order():
    def traces(hash_seed, seeds):
        program = "from tests.simulator.__main__ import play\n"
        program += f"for seed in {seeds}: play(seed, show_trace=True); print('=')"
        output = subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            text=True,
        )
        return dict(zip(seeds, output.split("\n=\n"), strict=False))

    seeds = [*range(8), 9845]  # in the last, a dependant waits for upstreams on two shards
    first = traces("3", seeds)
    assert len(set(first.values())) == len(seeds)
    assert first == traces("2", seeds[::-1])


def remove_the_fence_check(monkeypatch):
    real = MemoryDatabase.rows_for_keys

    def rows_for_keys(database, name, keys):
        rows = real(database, name, keys)
        if name != "fences":
            return rows
        return [(shard, earlier) for shard, range_id in rows for earlier in range(range_id + 1)]

    monkeypatch.setattr(MemoryDatabase, "rows_for_keys", rows_for_keys)


def take_every_batch_of_the_generator(monkeypatch):
    monkeypatch.setattr(transition, "on_due", buffer.take_due)


def forget_request_ids(monkeypatch):
    monkeypatch.setattr(Schedules, "replies", lambda *_: {})


def grant_every_claim(monkeypatch):
    real = events._on_started

    def on_started(draft, run, event, time, awaited):
        run = draft.edit(run)
        run.current_try.claim = None
        return real(draft, run, event, time, awaited)

    monkeypatch.setattr(events, "_on_started", on_started)


def start_beside_the_holder(monkeypatch):
    def start(draft, run, holder):
        admission._begin_run(draft, overlap._take_slot(draft, run))

    monkeypatch.setattr(overlap, "_drop_for_overlap", start)


def drop_what_is_past_the_window_without_a_row(monkeypatch):
    monkeypatch.setattr(buffer, "add_dropped", lambda draft, dropped: None)


def never_retract(monkeypatch):
    monkeypatch.setattr(judging, "review", lambda *_: None)


def never_excuse(monkeypatch):
    monkeypatch.setattr(judging, "is_excused", lambda *_: False)


def never_raise_a_violation(monkeypatch):
    real = monitor_shard.judge
    monkeypatch.setattr(monitor_shard, "judge", lambda *given: replace(real(*given), new_violations=[]))


def never_recover(monkeypatch):
    monkeypatch.setattr("dueline.rules.runs.outcomes.note_success", lambda *_: None)


def count_twice(monkeypatch):
    real = Metrics.record
    monkeypatch.setattr(Metrics, "record", lambda self, *given: (real(self, *given), real(self, *given)))


def never_repeat_a_lost_order(monkeypatch):
    monkeypatch.setattr("dueline.rules.runs.dispatch.doubled", lambda *_: 1e6)


def trust_any_one_nodes_marker(monkeypatch):
    real = Barrier._marks

    def marks(barrier):
        return dict.fromkeys(found := real(barrier), max(found.values()))

    monkeypatch.setattr(Barrier, "_marks", marks)


def trust_every_clock(monkeypatch):
    def judge_clocks(before, reading):
        return clocks.judge_clocks(None, reading._replace(store_time=reading.wall_time))

    monkeypatch.setattr("dueline.node.clock.judge_clocks", judge_clocks)


def never_bring_a_cursor_back(monkeypatch):
    monkeypatch.setattr("dueline.node.recovery.is_in_the_future", lambda *_: False)


@pytest.mark.parametrize(
    ("sabotage", "promise"),
    [
        (remove_the_fence_check, "each due time has one outcome"),
        (take_every_batch_of_the_generator, "each due time has one outcome"),
        (forget_request_ids, "each trigger is one run"),
        (grant_every_claim, "no try is granted twice"),
        (start_beside_the_holder, "no slot has two holders"),
        (drop_what_is_past_the_window_without_a_row, "each due time has one outcome"),
        (never_retract, "a deadline that was met has no violation"),
        (never_raise_a_violation, "each breached deadline has one violation"),
        (never_excuse, "an excused deadline has no violation"),
        (never_recover, "each failure streak has one recovery"),
        (count_twice, "metrics agree with the ledger"),
        (never_repeat_a_lost_order, "everything settles"),
        (trust_every_clock, "no start leaves early"),
    ],
)
def test_a_broken_product_is_caught(monkeypatch, tmp_path, sabotage, promise):
    sabotage(monkeypatch)
    assert promise in broken_promises(tmp_path)


def test_a_barrier_that_trusts_any_one_node_is_caught_in_every_kind_of_verdict(monkeypatch, tmp_path):
    trust_any_one_nodes_marker(monkeypatch)
    unseen = {f"no {verdict} overlooks a report" for verdict in ("time-out", "loss", "skip", "alarm")}
    for promise in broken_promises(tmp_path):
        unseen.discard(promise)
        if not unseen:
            break
    assert unseen == set()


def test_a_cursor_that_stays_in_the_future_is_caught(monkeypatch, tmp_path):
    never_bring_a_cursor_back(monkeypatch)
    leaps = (seed for seed in PLAIN_SEEDS if Storm(random.Random(seed)).has_leap)
    assert "no cursor is stranded" in broken_promises(tmp_path, leaps)


def broken_promises(folder, seeds=PLAIN_SEEDS, features=None):
    """Plays seeds only for as long as it is asked for more."""
    for seed in seeds:
        try:
            Simulation(seed, folder, features).run()
        except BrokenPromise as broken:
            yield broken.promise
        except (sqlite3.IntegrityError, KeyError):
            pass  # the sabotage tripped the product itself, which says nothing about the checks
