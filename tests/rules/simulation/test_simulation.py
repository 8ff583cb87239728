"""Cases that can be worked out on paper. Unless a test says otherwise: hourly, for twelve hours."""

from typing import get_args

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.messages.definition import Overlap
from dueline.rules.simulation import DeadlineCounts, Lengths, Outage, Scenario, compare_policies
from tests.support.world_clock import HOUR, MINUTE, ORIGIN

START = int(ORIGIN)
POLICIES = get_args(Overlap)


def compare(minutes, policies=POLICIES, *, hours=12, assume=None, **definition):
    lengths = Lengths(*(MINUTE * end for end in (minutes if isinstance(minutes, tuple) else (minutes,) * 2)))
    scenario = Scenario(START, START + hours * HOUR, lengths, **assume or {})
    definition = read_definition({"every": "1h"} | definition)
    return compare_policies("default/job", definition, policies, scenario, lambda done: None)


def one(minutes, policy="skip", **options):
    return compare(minutes, [policy], **options)[policy]


def outage(first_hour, last_hour):
    return {"outages": (Outage(START + first_hour * HOUR, START + last_hour * HOUR),)}


def test_runs_of_ninety_minutes_under_each_policy():
    found = {
        policy: (each.ran, each.skipped, each.most_at_once, each.longest_wait_seconds / MINUTE)
        for policy, each in compare(90).items()
    }
    assert found == {
        "skip": ({"succeeded": 6}, {"overlap": 6}, 1, 0),
        # A run ends at 03:00 sharp, but the start of 02:00 has taken its place, so that of 03:00 waits.
        # That of 04:00 finds it still waiting, and so it goes every three hours.
        "buffer_one": ({"succeeded": 9}, {"overlap": 3}, 1, 90),
        "buffer_all": ({"succeeded": 12}, {}, 1, 11 * 30),
        "cancel_other": ({"cancelled": 11, "succeeded": 1}, {}, 1, 0),
        "terminate_other": ({"terminated": 11, "succeeded": 1}, {}, 1, 0),
        "allow_all": ({"succeeded": 12}, {}, 2, 0),
    }


def test_deadlines_are_breached_by_the_backlog():
    # The nth run, counted from 0, starts n half hours late and ends 90 minutes after that.
    sla = {"expected_start_time": "+45m", "expected_end_time": "+3h"}
    assert one(90, "buffer_all", sla=sla).deadlines == {
        "START_TIME_BREACH": DeadlineCounts(2, {"previous_run": 10}, 0),
        "END_TIME_BREACH": DeadlineCounts(4, {"job_slow": 3, "previous_run": 5}, 0),
    }


def test_a_late_callback_causes_skips_and_false_alarms_but_no_skips_under_v1():
    options = {"assume": {"callback_delay": Lengths(20 * MINUTE, 20 * MINUTE)}}
    late = one(50, sla={"expected_end_time": "+55m"}, **options)
    assert (late.ran, late.skipped, late.dropped_by_late_callback) == ({"succeeded": 6}, {"overlap": 6}, 6)
    assert (late.deadlines["END_TIME_BREACH"].met, late.deadlines["END_TIME_BREACH"].retracted) == (6, 6)
    assert one(50, backend="v1", **options).ran == {"succeeded": 12}


def test_an_outage_and_the_catchup_window():
    # 03:00 to 06:00 pass unseen. At 06:30, only 05:00 and 06:00 are less than two hours old.
    found = one(1, "buffer_all", assume=outage(2.5, 6.5), catchup_window="2h")
    assert (found.ran, found.missed) == ({"succeeded": 10}, {"not_buffered": 2})
    assert found.longest_wait_seconds == 90 * MINUTE
    assert one(1, assume=outage(2.5, 6.5), catchup="latest").skipped == {"coalesced": 3}
    assert one(1, assume=outage(2.5, 6.5)).skipped == {"overlap": 3}


def test_each_late_time_runs_under_every_policy():
    for found in compare(10, assume=outage(2.5, 6.5), catchup="each").values():
        assert found.ran == {"succeeded": 12}


def test_a_catch_up_may_be_longer_than_the_buffer():
    found = one(0.1, hours=20, every="1m", assume=outage(1, 19), catchup="each")
    assert found.ran == {"succeeded": 1_200}


def test_failures_retries_and_timeouts():
    always = {"failure_rate": 1}
    retried = one(1, assume=always, retry={"tries": 3})
    assert (retried.ran, retried.retries) == ({"failed": 12}, 24)
    paused = one(1, assume=always, pause_on_failure=True)
    assert (paused.ran, paused.inactive) == ({"failed": 1}, 11)
    assert one(90, timeout="30m").ran == {"timed_out": 12}
    assert one(1, remaining_actions=5).inactive == 7
    assert one(90, protocol="send").ran == {"sent": 12}


def test_what_outlasts_the_following_week_is_unfinished():
    found = one(50 * 60, "buffer_all")
    assert (found.ran, found.unfinished) == ({"succeeded": 3}, 9)


def test_draws_follow_the_options_and_the_seed_but_not_the_policy():
    options = {"hours": 500, "assume": {"failure_rate": 0.2}}
    found = compare((30, 70), ["cancel_other", "buffer_all", "allow_all"], **options)
    assert found["buffer_all"].ran == found["allow_all"].ran
    assert found["allow_all"].ran["failed"] == pytest.approx(100, abs=30)
    assert found["cancel_other"].ran["cancelled"] == pytest.approx(125, abs=30)
    options["assume"]["seed"] = 1
    assert one((30, 70), "allow_all", **options).ran != found["allow_all"].ran


@pytest.mark.parametrize("minutes", [10, (10, 61)])
@pytest.mark.parametrize("extra", [{}, {"overlap": "allow_all", "max_running": 1}, {"timeout": "5m"}])
def test_sharing_one_result_among_policies_changes_nothing(minutes, extra):
    options = {"hours": 100, "sla": {"expected_end_time": "+30m"}, **extra}
    assert compare(minutes, **options) == {policy: one(minutes, policy, **options) for policy in POLICIES}


def test_each_step_s_deadline_gets_its_own_verdicts():
    steps = {
        "extract": {"sla": {"expected_end_time": "+15m"}},
        "load": {"after": ["extract"], "sla": {"expected_start_time": "+15m", "expected_end_time": "+15m"}},
    }
    outcomes = one(10, steps=steps, sla={"expected_end_time": "+25m"})
    met = DeadlineCounts(12, {}, 0)
    assert outcomes.deadlines == {"END_TIME_BREACH": met}
    assert outcomes.step_deadlines == {
        "extract": {"END_TIME_BREACH": met},
        "load": {"START_TIME_BREACH": met, "END_TIME_BREACH": DeadlineCounts(0, {"job_slow": 12}, 0)},
    }
