"""When an incident pages, reminds and closes, and what that survives."""

import itertools
import random

import pytest

from dueline.rules.paging.acknowledging import notices_to_keep
from dueline.rules.paging.reading import read_notice
from tests.rules.paging.helpers import Node, Notify

HOUR, DAY = 3_600, 86_400
START, END = {"violation_type": "START_TIME_BREACH"}, {"violation_type": "END_TIME_BREACH"}


@pytest.fixture
def node():
    return Node()


@pytest.fixture
def notify():
    return Notify()


def test_the_first_failure_pages_and_repeats_are_counted_into_an_hourly_reminder(node, notify):
    for minute in range(150):
        notify.take(node.notice("RUN_MISSED" if minute % 7 == 1 else "RUN_FAILED"))
        notify.advance(60)
    notify.take(node.notice("RUN_RECOVERED"))
    notify.advance(DAY)
    assert notify.actions() == ["open", "remind", "remind", "close"]
    assert {page.incident for _, page in notify.told} == {"default/job#runs"}
    reminder = notify.told[1][1]
    assert (reminder.title, reminder.notice["repeats"]) == ("Run failed: job (again)", 59)
    assert "60 failed or missed runs since" in reminder.body
    assert notify.quiet == []


def test_without_repeats_there_is_no_reminder_and_the_next_night_s_failure_pages_at_once(node, notify):
    notify.take(node.notice())
    notify.advance(30 * DAY)
    assert (notify.actions(), len(notify.open)) == (["open"], 1)
    notify.take(node.notice())
    assert notify.actions() == ["open", "remind"]


def test_a_new_problem_of_an_open_incident_pages_at_once(node, notify):
    notify.take(node.notice(), node.notice("SCHEDULE_PAUSED"))
    notify.take(*(node.notice("SLA_ALARM", **which) for which in (START, START, END, END)))
    notify.take(node.notice("SLA_AT_RISK"))
    assert notify.actions() == ["open", "remind", "open", "remind"]
    assert notify.told[1][1].body.endswith("Next: dueline resume job")


def test_an_alarm_after_a_warning_opens_the_incident_anew_every_night(node, notify):
    notify.take(node.notice("SLA_AT_RISK"), node.notice("SLA_ALARM"))
    assert [(page.action, page.severity) for _, page in notify.told] == [
        ("open", "warning"),
        ("open", "failure"),
    ]
    assert (len(notify.quiet), len(notify.open)) == (1, 1)
    notify.advance(DAY)
    notify.take(node.notice("SLA_AT_RISK"))
    notify.advance(60)
    notify.take(node.notice("SLA_ALARM"))
    assert [page.severity for _, page in notify.told[2:]] == ["warning", "failure"]


def test_a_pause_by_hand_and_a_partial_all_clear_page_nobody(node, notify):
    partial = node.notice("SLA_ALARM") | {"type": "SLA_RESOLVED"}
    notify.take(node.notice("SCHEDULE_PAUSED", on_failure=False, incident=None), partial)
    assert notify.told == []


def test_a_flapping_schedule_is_one_incident_until_it_has_been_well_for_five_minutes(node, notify):
    for _ in range(600):
        for kind in ("RUN_FAILED", "RUN_RECOVERED"):
            notify.take(last := node.notice(kind))
            notify.advance(1)
    assert notify.actions() == ["open", "close", "open", "close", "open"]
    assert notify.paging.held_notices() == {read_notice(last).id}
    notify.restart()
    notify.advance(298)
    assert notify.open
    notify.advance(1)
    assert (notify.actions()[5:], notify.open) == (["close"], set())


def test_any_order_of_notices_and_their_copies_pages_and_ends_as_the_node_did(node):
    kinds = ("RUN_FAILED", "RUN_FAILED", "RUN_RECOVERED", "RUN_MISSED", "RUN_RECOVERED")
    notices = [node.notice(kind) for kind in kinds]
    for count in (3, 4, 5):
        for order in itertools.permutations(notices[:count]):
            notify = Notify()
            notify.take(*order)
            told = list(notify.told)
            notify.restart()
            notify.take(*order)
            assert notify.told == told
            notify.advance(HOUR)
            assert "open" in notify.actions()
            assert bool(notify.open) == (count == 4)


def test_a_pause_that_overtakes_its_failure_hides_nothing(node, notify):
    notify.take(*reversed([node.notice(), node.notice("SCHEDULE_PAUSED")]))
    assert notify.titles() == ["Paused after a failure: job", "Run failed: job"]


def test_an_incident_whose_all_clear_was_lost_does_not_swallow_the_next(node, notify):
    notify.take(node.notice())
    node.notice("RUN_RECOVERED")
    notify.advance(DAY)
    notify.take(node.notice())
    assert (notify.actions(), len(notify.quiet)) == (["open", "open"], 1)


def test_an_older_node_s_notices_page_once_and_are_closed_after_five_silent_weeks(node, notify):
    old = [node.notice("SLA_ALARM", incident=None, nominal_time=str(time)) for time in range(3)]
    notify.take(*old, *old)
    notify.advance(HOUR)
    assert (notify.actions(), notify.told[1][1].notice["repeats"]) == (["open", "remind"], 2)
    notify.advance(366 * DAY)
    assert notify.open, "a yearly job may still be broken"
    notify.advance(34 * DAY)
    assert (len(notify.told), notify.open, notify.paging.state.targets["default"].incidents) == (2, set(), {})


def test_an_all_clear_for_what_an_older_node_may_have_announced_counts_only_if_that_paged(node, notify):
    notify.take(node.notice(schedule="paged", incident=None))
    for name in ("paged", "long ago"):
        recovery = node.notice("RUN_RECOVERED", name)
        notify.take(recovery | {"incident": recovery["incident"] | {"first_sequence": 0}})
    assert (notify.titles(), notify.quiet) == (["Run failed: paged", "Recovered: paged"], [])


def test_an_all_clear_follows_its_incident_whatever_the_routes_say_of_it(node):
    def choose(namespace, labels, kind):
        return [labels["team"]] + ["misses"] * (kind == "run.missed")

    notify = Notify(remind_seconds={"a": 60, "b": HOUR, "misses": HOUR}, choose=choose)
    notify.take(*(node.notice(labels={"team": "a"}) for _ in range(2)))
    notify.advance(60)
    notify.take(node.notice(labels={"team": "b"}), node.notice("RUN_RECOVERED", labels={"team": "b"}))
    assert [notify.actions(target) for target in ("a", "b", "misses")] == [
        ["open", "remind", "close"],
        ["open", "close"],
        [],
    ]


def test_a_target_that_was_removed_still_gets_its_all_clears_and_is_then_forgotten(node, notify):
    notify.take(node.notice())
    later = Notify(remind_seconds={"new": HOUR}, state=notify.paging.state)
    later.take(node.notice(schedule="other"), node.notice("RUN_RECOVERED"))
    assert later.actions("default") == ["close"]
    assert list(Notify(remind_seconds={"new": HOUR}, state=later.paging.state).paging.state.targets) == [
        "new"
    ]


def many(node, kind="RUN_FAILED", count=1_000):
    return [node.notice(kind, f"job{number}") for number in range(count)]


def test_a_thousand_that_fail_together_are_a_summary_which_their_last_all_clear_closes(node, notify):
    notify.take(*many(node))
    assert len(notify.paging.held_notices()) == 995
    notify.advance(5)
    assert notify.titles()[5:] == ["Summary: 995 schedules with failed or missed runs"]
    assert "Run failed: job5\n" in notify.told[5][1].body and "and 985 more" in notify.told[5][1].body
    assert notify.told[5][1].body.endswith("The first of them:\njob5 RUN_FAILED\nNext: dueline doctor")
    assert (len(notify.told[5][1].sources), notify.paging.held_notices()) == (995, set())

    notify.take(*many(node), *many(node))
    notify.restart()
    notify.advance(HOUR)
    assert notify.actions()[6:] == ["remind"] * 6
    assert "1,990 repeats" in notify.told[-1][1].body

    *most, last = many(node, "RUN_RECOVERED")
    notify.take(*most)
    assert notify.open == {("default", "summary#runs#default")}
    notify.take(last)
    assert (notify.actions()[12:], notify.open, notify.quiet) == (["close"] * 6, set(), [])


def test_a_thousand_that_fail_over_an_hour_are_each_told_of_in_few_pages(node, notify):
    notices = many(node)
    for notice in notices:
        notify.take(notice)
        notify.advance(3.6)
    notify.advance(300)
    assert len(notify.told) < 25
    assert {each for _, page in notify.told for each in page.sources} == {read_notice(n).id for n in notices}


def test_an_open_summary_hides_neither_a_later_failure_nor_a_later_burst(node, notify):
    notify.take(*many(node, count=7))
    notify.advance(600)
    notify.take(node.notice(schedule="payroll"))
    assert notify.titles()[-1] == "Run failed: payroll"
    notify.take(*(node.notice(schedule=f"other{number}") for number in range(20)))
    notify.advance(5)
    assert [page.incident for _, page in notify.quiet] == [notify.told[-1][1].incident]
    assert notify.actions()[-1] == "open"


def test_a_summary_of_warnings_opens_anew_for_their_alarms(node, notify):
    for kind in ("SLA_AT_RISK", "SLA_ALARM"):
        notify.take(*many(node, kind, 20))
        notify.advance(5)
    summaries = [page for _, page in notify.told if page.incident.startswith("summary")]
    assert [(page.action, page.severity) for page in summaries] == [("open", "warning"), ("open", "failure")]


def test_a_burst_that_is_over_before_its_summary_is_still_told(node, notify):
    notify.take(*many(node, count=20), *many(node, "RUN_RECOVERED", 20))
    notify.advance(5)
    assert (notify.actions()[10:], notify.open) == (["open", "close"], set())


def test_after_a_lost_state_the_all_clears_close_everything_in_few_pages(node, notify):
    notify.take(*many(node))
    notify.advance(5)
    notify.lose_state()
    notify.take(*reversed(many(node, "RUN_RECOVERED")))
    notify.advance(60)
    assert (notify.titles()[11:], notify.open) == (["All clear: 995 more schedules"], set())


@pytest.mark.parametrize("seed", range(40))
def test_whatever_befalls_notify_each_schedule_is_paged_and_nothing_stays_open(node, notify, seed):
    """The broker hands out again, in order, what had not been acknowledged."""
    dice, held, failing, failed, named = random.Random(seed), [], set(), set(), {}
    names = [f"job{number}" for number in range(dice.choice([2, 8, 30]))]

    def send(kind, name):
        notice = node.notice(kind, name)
        named[read_notice(notice).id] = name
        held.append(read_notice(notice))
        notify.take(notice)

    for _ in range(150):
        name, roll = dice.choice(names), dice.random()
        if roll < 0.55:
            send("RUN_FAILED", name)
            failing.add(name)
            failed.add(name)
        elif roll < 0.8 and name in failing:
            send("RUN_RECOVERED", name)
            failing.remove(name)
        elif roll > 0.95:
            dice.choice([notify.restart, notify.lose_state])()
            notify.take(*(each.fields for each in held))
        notify.advance(dice.choice([0.01, 0.01, 0.01, 2, 20, 400]))
        held = [held[place] for place in notices_to_keep(held, notify.paging.held_notices())]
    for name in sorted(failing):
        send("RUN_RECOVERED", name)
    notify.advance(HOUR)
    paged = {named[each] for _, page in notify.told if page.action != "close" for each in page.sources}
    assert (paged, notify.open, notify.paging.held_notices()) == (failed, set(), set())


def test_the_latest_all_clear_stays_with_the_broker_as_long_as_its_problem_does(node):
    kinds = ("RUN_FAILED", "RUN_RECOVERED", "RUN_FAILED", "RUN_RECOVERED")
    notices = [
        read_notice(each) for each in (*map(node.notice, kinds), node.notice("RUN_RECOVERED", "other"))
    ]
    assert (notices_to_keep(notices, {notices[0].id}), notices_to_keep(notices, set())) == ([0, 3], [])
