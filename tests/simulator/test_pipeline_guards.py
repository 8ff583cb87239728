"""The proof that the simulator catches the removal of each guard of steps, upstreams, pools and windows."""

import math

import pytest
from msgspec.structs import replace

from dueline.actors.invoker.upstream_watch import UpstreamWatch
from dueline.rules.pools import pacing
from dueline.rules.pools.pool import Pool
from dueline.rules.runs import (
    admission,
    cascades,
    skips,
    step_outcomes,
    step_rows,
    steps,
    transition,
    windows,
)
from dueline.rules.runs.draft import Draft
from dueline.rules.upstreams import readiness
from dueline.store.shard.pools import Pools
from tests.simulator import faults
from tests.simulator.pipelines import Features
from tests.simulator.test_simulator import broken_promises

STEPS = Features(steps=True)
UPSTREAMS = Features(upstreams=True)
POOLS = Features(pools=True)
WINDOWS = Features(windows=True)


def start_a_join_after_any_predecessor(monkeypatch):
    real = step_rows._new_step

    def new_step(draft, run, step_id, state):
        return real(draft, run, step_id, replace(state, open_count=min(1, state.open_count)))

    monkeypatch.setattr(step_rows, "_new_step", new_step)


def never_tell_the_followers(monkeypatch):
    real = steps._count_down
    monkeypatch.setattr(steps, "_count_down", lambda draft, run: run if run.step else real(draft, run))


def begin_a_failed_run_s_steps_again(monkeypatch):
    real = steps.close_run

    def close_run(draft, run):
        is_failure = any(map(step_outcomes.has_failed, draft.steps_of(run)))
        is_alike = run.definition_revision == draft.record.definition_revision
        (step_rows.begin_steps if is_failure and is_alike else real)(draft, run)

    monkeypatch.setattr(steps, "close_run", close_run)


def close_a_run_with_its_first_step(monkeypatch):
    real = steps._count_down

    def count_down(draft, run):
        run = real(draft, run)
        run.graph = run.graph if run.step else replace(run.graph, open_count=0)
        return run

    monkeypatch.setattr(steps, "_count_down", count_down)


def hide_a_failed_step(monkeypatch):
    monkeypatch.setattr(step_outcomes, "is_withheld", lambda step: False)


def need_only_the_latest_time(monkeypatch):
    real = readiness.needed_times

    def needed_times(history, link, time, previous, **options):
        return real(history, link, time, None, **options)

    monkeypatch.setattr(readiness, "needed_times", needed_times)


def never_sweep_the_dependants(monkeypatch):
    monkeypatch.setattr("dueline.store.shard.upstreams.Upstreams.waiting_dependants", lambda *_: [])


def time_out_without_a_proof(monkeypatch):
    # Only a success that is held up across a time-out shows it, which the usual storm rarely brings.
    monkeypatch.setattr(faults, "_FAULTS", ("hold_a_report",))
    real = UpstreamWatch.evidence

    class Proven(dict):
        def get(self, *_):
            return math.inf

    monkeypatch.setattr(
        UpstreamWatch, "evidence", lambda *given: replace(real(*given), applied_until=Proven())
    )


def begin_a_rerun_before_its_cascade(monkeypatch):
    monkeypatch.setattr(cascades, "_yet_to_follow", lambda *_: ())


def follow_a_rerun_twice(monkeypatch):
    def on_follow(draft, follow):
        for rerun_id in (follow.rerun_id, "a second path"):
            cascades.on_follow(draft, replace(follow, rerun_id=rerun_id))

    monkeypatch.setattr(cascades, "waiting_run", lambda runs: None)
    monkeypatch.setattr(transition, "on_follow", on_follow)


def only_answer_a_skip(monkeypatch):
    monkeypatch.setattr(skips, "_skip_runs", lambda *_: None)


def forget_the_grants_in_a_takeover(monkeypatch):
    monkeypatch.setattr(Pools, "grants", lambda *_: [])


def never_reconcile_the_grants(monkeypatch):
    monkeypatch.setattr(Pool, "run_ids", lambda pool: [])


def ignore_the_rate(monkeypatch):
    monkeypatch.setattr(pacing, "first_grant_time", lambda paced_time, rate, now, **_: now - 1 / rate)
    monkeypatch.setattr(pacing, "most_ahead", lambda rate: 100)


def ignore_the_windows(monkeypatch):
    monkeypatch.setattr(Draft, "cover", None)


def hold_starts_past_a_window_s_end(monkeypatch):
    def pass_windows(draft, starts):
        return windows.pass_windows(draft, [run for run in starts if not windows.is_held(run)])

    monkeypatch.setattr(admission, "pass_windows", pass_windows)


# Each has a seed that is known to catch it. Those after it stand in once a change has altered its story.
GUARDS = [
    (start_a_join_after_any_predecessor, STEPS, "no step starts before its predecessors", 1),
    (never_tell_the_followers, STEPS, "no step is stranded", 1),
    (begin_a_failed_run_s_steps_again, STEPS, "no step is doubled", 1),
    (close_a_run_with_its_first_step, STEPS, "no step is without an outcome", 3),
    (hide_a_failed_step, STEPS, "a run's outcome is that of its steps", 1),
    (need_only_the_latest_time, UPSTREAMS, "no run starts before its upstreams", 1),
    (never_sweep_the_dependants, UPSTREAMS, "no run is stranded behind its upstreams", 17),
    (time_out_without_a_proof, UPSTREAMS, "no wait overlooks a report", 19),
    (begin_a_rerun_before_its_cascade, UPSTREAMS, "a cascade reaches each dependant, in order", 39),
    (follow_a_rerun_twice, UPSTREAMS, "a rerun runs each time once", 23),
    (only_answer_a_skip, STEPS, "a skipped time does not run", 1),
    (forget_the_grants_in_a_takeover, POOLS, "no pool is over its limit", 41),
    (never_reconcile_the_grants, POOLS, "no slot is idle beside a waiter", 17),
    (ignore_the_rate, Features(steps=True, pools=True), "no pool is over its rate", 15),
    (ignore_the_windows, WINDOWS, "no start is sent inside a window", 3),
    (hold_starts_past_a_window_s_end, WINDOWS, "no start is stranded behind a window", 3),
]


@pytest.mark.parametrize(
    ("sabotage", "features", "promise", "seed"), GUARDS, ids=[guard[0].__name__ for guard in GUARDS]
)
def test_a_broken_product_is_caught(monkeypatch, tmp_path, sabotage, features, promise, seed):
    sabotage(monkeypatch)
    assert promise in broken_promises(tmp_path, range(seed, 1000, 2), features)
