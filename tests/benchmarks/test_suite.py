"""The parts of scripts/benchmark that decide and report. Nothing is measured here."""

import contextlib
import math
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import run
from harness.arrivals import UNKNOWN_TIME, Arrival
from harness.processes import running
from suite.budget import Allowance, allowance
from suite.lab import Lab
from suite.order import ROUNDS, in_order
from suite.page import TABLES, page
from suite.plan import Plan, is_hopeless, lateness
from suite.results import Measurement, load, save
from suite.search import confirm, largest_passing
from suite.table import markdown
from suite.targets import TARGETS
from systems.catalogue import SET_UPS, SYSTEMS
from workloads.catalogue import WORKLOADS


@pytest.mark.parametrize("capacity", [0, 1, 7, 290, 1_000, 1_100, 9_000])
def test_the_search_ends_just_under_the_capacity_in_few_trials(capacity):
    tried = []
    found = largest_passing(lambda count: tried.append(count) or count <= capacity, 1_000)
    assert capacity / 1.06 <= found <= capacity
    assert len(tried) == len(set(tried)) <= (4 if 1_000 <= capacity <= 1_100 else 13)


def test_a_count_is_lowered_until_most_of_its_runs_pass():
    outcomes = {100: [True, False, False], 90: [False, False], 81: [True, False, True]}
    assert confirm(lambda count: outcomes[count].pop(0), bool, 100, 3) == (81, [True, False, True])
    assert not any(outcomes.values())
    assert confirm(lambda _: False, bool, 5, 3) == (0, [])


def test_a_run_that_never_came_is_infinitely_late_and_a_repeat_changes_nothing():
    arrivals = [Arrival("job-0", 100, 100.25), Arrival("job-0", 100, 101), Arrival("job-1", 101, 103.5)]
    assert lateness(Plan(2, 100, 1), arrivals, range(2)) == [0.25, math.inf, math.inf, 2.5]


@pytest.mark.parametrize(
    ("arrival_times", "expected"),
    [
        ([100.25, 101.5, 102.25], [0.25, 0.5, 0.25]),
        ([101.5, 102.25], [1.5, math.inf, 0.25]),
        ([101.125, 101.5, 102.25], [1.125, 0.5, 0.25]),
        ([100.25, 100.5, 101.25], [0.25, 0.25, math.inf]),
    ],
)
def test_due_times_are_worked_out_for_systems_that_do_not_give_them(arrival_times, expected):
    arrivals = [Arrival("job-0", UNKNOWN_TIME, time) for time in arrival_times]
    assert lateness(Plan(1, 100, 1), arrivals, range(3)) == expected


@pytest.mark.parametrize("arrival", [Arrival("job-0", 101, 100.9), Arrival("job-0", UNKNOWN_TIME, 99.9)])
def test_an_early_run_spoils_the_measurement(arrival):
    with pytest.raises(RuntimeError, match="before it was due"):
        lateness(Plan(1, 100, 1), [arrival], range(2))


def test_a_trial_is_given_up_only_when_over_a_hundredth_of_it_is_a_second_late():
    plan = Plan(100, 1_000, 1)
    assert not is_hopeless(plan, 10, arrived=0, now=1_000.9)
    assert not is_hopeless(plan, 10, arrived=190, now=1_002)
    assert is_hopeless(plan, 10, arrived=189, now=1_002)


def test_measurements_are_merged_and_judged_by_their_medians(tmp_path):
    path = tmp_path / "results.json"

    def measure(workload, system, figure, *values):
        save(path, workload, system, Measurement({"cores": "2"}, [{figure: value} for value in values]))

    measure("burst", "dueline", "seconds", 9, 9, 9)
    measure("burst", "apscheduler", "seconds", 4, 1, 5)
    measure("burst", "redbeat", "seconds", 7)
    measure("burst", "dueline", "seconds", 2, 1, 8)
    measure("big-burst", "dueline", "lost", 0, 3, 0)
    save(path, "million", "dueline", Measurement({}, [{"restart_seconds": 1}], is_experiment=True))
    lines = markdown(load(path), {"burst": "At once."}, dict.fromkeys(SYSTEMS, "")).splitlines()

    assert "| Burst: speed over APScheduler's | must | >= 2 | 2 | met |" in lines
    assert "| Burst: speed over RedBeat's | must | >= 4 | 3.5 | **not met** (only 1 of 3 runs) |" in lines
    assert "| Burst: speed over the baseline's | aim | > 1 |  | not measured |" in lines
    assert "| Big burst: lost in the worst run | must | <= 0 | 3 | **not met** |" in lines
    assert "| Million: restart to firing, s | must | <= 10 |  | not measured |" in lines
    assert "| dueline | 2 (1 to 8) | 3 |  |  |  |  |  |  |" in lines
    assert "| cores | 2 |" in lines


@pytest.mark.parametrize(
    ("own", "error", "peer", "verdict"),
    [
        ([1, 1, 1], None, [4, 4, math.inf], "0.25 | met"),
        ([1, 1, math.inf], None, [4, 4, 4], " | **not met** (dueline-sdk lost runs)"),
        ([1, 1], "RuntimeError", [4, 4, 4], " | **not met** (dueline-sdk failed)"),
        ([1, 1, 1], None, [4, math.inf, math.inf], " | not measured (apscheduler lost runs)"),
    ],
)
def test_no_target_is_met_through_a_loss_or_a_failure(tmp_path, own, error, peer, verdict):
    path = tmp_path / "results.json"
    save(path, "burst", "dueline-sdk", Measurement({}, [{"seconds": each} for each in own], error))
    save(path, "burst", "apscheduler", Measurement({}, [{"seconds": each} for each in peer]))
    assert f"| SDK burst: time over APScheduler's | must | < 1 | {verdict} |" in page(load(path))


def test_the_default_set_measures_every_target_but_those_of_size():
    figures = [figure for target in TARGETS for figure in (target.figure, target.over) if figure]
    for figure in figures:
        workload = WORKLOADS[figure.workload]
        assert figure.system in workload.seconds.keys() - set(workload.on_request)
    left_out = {figure.workload for figure in figures if not WORKLOADS[figure.workload].is_default}
    assert left_out == {"big-burst", "million", "ledger"}
    assert {system for workload in WORKLOADS.values() for system in workload.seconds} == set(SET_UPS)


def default_plan():
    parser = run.make_parser()
    return [part.planned_seconds for part in in_order(run.choose(parser, parser.parse_args([])), ROUNDS)]


def test_paired_systems_take_turns_around_the_others_and_keep_every_run_and_failure(tmp_path, monkeypatch):
    order = []

    def measure(lab, system):
        for _ in lab.rounds():
            order.append(system)
            if order == ["dueline-sdk", "baseline"]:
                raise ConnectionError("refused")
            yield {"seconds": len(order)}

    monkeypatch.setitem(WORKLOADS, "burst", WORKLOADS["burst"]._replace(measure=measure))
    monkeypatch.setattr(run, "describe_environment", dict)
    lab, path = Lab(), tmp_path / "results.json"
    lab.rabbitmq = SimpleNamespace(api=lambda *_: None)
    save(path, "burst", "dueline-sdk", Measurement({}, [{"seconds": 99}]))
    pair = ["dueline-sdk", "baseline"]

    assert not run.measure_all(lab, [("burst", each) for each in (*pair, "redbeat", "dueline")], path, False)

    assert order == pair + ["redbeat"] * 3 + pair + ["dueline"] * 3 + pair
    saved = load(path).workloads["burst"]
    assert [saved[system].values("seconds") for system in pair] == [[1, 6, 11], [7, 12]]
    assert "refused" in saved["baseline"].error


def test_the_default_set_is_planned_for_under_20_minutes_and_ends_in_25_even_if_everything_hangs():
    planned, elapsed = default_plan(), 0
    for index in range(len(planned)):
        elapsed += allowance(planned, index, elapsed).limit_seconds
    assert sum(planned) < 20 * 60 < elapsed < 24 * 60


def test_time_that_is_gained_or_lost_is_shared_among_the_rest():
    assert [allowance([20, 10, 30], 1, elapsed).seconds for elapsed in (20, 0, 40, 70)] == [10, 15, 5, 0]


def test_no_run_but_the_first_begins_without_the_time_for_it(monkeypatch):
    def runs(seconds_each, share=1):
        clock = [0]
        monkeypatch.setattr("suite.lab.time", SimpleNamespace(monotonic=lambda: clock[0]))
        for _ in Lab(allowed_seconds=30).rounds(share):
            clock[0] += seconds_each
        return clock[0] // seconds_each

    assert [runs(1), runs(11), runs(11, share=0.5), runs(99)] == [3, 2, 1, 1]


@pytest.mark.parametrize(("hint", "found"), [(1_000, 1_000), (1_300, 1_083)])
def test_a_search_that_is_out_of_time_ends_between_a_pass_and_a_failure(hint, found):
    assert largest_passing(lambda count: count <= 1_100, hint, has_time=lambda: False) == found


def test_a_peer_that_fails_or_hangs_is_recorded_and_the_rest_go_on(tmp_path, monkeypatch):
    def graphs(_lab, system):
        yield {"chain_seconds": 2}
        if system == "dbos":
            raise ConnectionError("refused")
        while system == "prefect":
            with contextlib.suppress(Exception):
                signal.pause()
        yield {"fan_out_seconds": 1}

    monkeypatch.setitem(WORKLOADS, "graphs", WORKLOADS["graphs"]._replace(measure=graphs))
    monkeypatch.setattr(run, "describe_environment", dict)
    path = tmp_path / "results.json"
    limits = {"dbos": None, "prefect": Allowance(0, 0.01), "celery": Allowance(0, 0), "dueline-sdk": None}
    succeeded = [run.measure(Lab(), "graphs", system, path, allowed) for system, allowed in limits.items()]

    assert succeeded == [False, False, False, True]
    errors = {system: measured.error for system, measured in load(path).workloads["graphs"].items()}
    assert "refused" in errors["dbos"] and "time limit" in errors["prefect"] and "no time" in errors["celery"]
    assert "| A fan-out of 1,000 with a join | 1 s (one run) | failed | failed |  | failed |" in page(
        load(path)
    )


def test_the_page_names_only_what_can_be_measured():
    for table in TABLES:
        for system in table.columns.values():
            assert any(system in WORKLOADS[row.workload].seconds for row in table.rows)


def test_a_peer_and_its_children_end_with_the_measurement(tmp_path):
    os.mkfifo(tmp_path / "held")
    with running(["sh", "-c", "sleep 600 >held & wait"], tmp_path / "peer.log"):
        held = (tmp_path / "held").open()
    with held:
        assert held.read() == ""


@pytest.mark.parametrize(("burst_rate", "first_count"), [(None, 1_000), (2_000, 1_500)])
def test_the_every_second_count_comes_with_the_next_that_failed(monkeypatch, burst_rate, first_count):
    tried = []

    def trial(_lab, _system, count, _seconds):
        tried.append(count)
        return {"schedules": count, "p99_ms": 999 if count <= 1_300 else math.inf}

    monkeypatch.setattr("workloads.steady._measure", trial)
    lab = Lab(burst_rates={"dueline-sdk": burst_rate} if burst_rate else {})
    (figures,) = WORKLOADS["every-second"].measure(lab, "dueline-sdk")
    assert tried[0] == first_count
    assert figures["schedules"] <= 1_300 < figures["failed_at"] <= 1.06 * figures["schedules"]
