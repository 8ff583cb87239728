"""A root and its dependants are one incident at each target."""

import random

import pytest

from dueline.rules.paging.reading import read_notice
from tests.rules.paging.helpers import Node, Notify

HELD = {"blocked_by": "default/extract@2030-01-07T02:00:00Z", "cause": "upstream"}
REPORTS = [f"report-{number}" for number in range(30)]


@pytest.fixture
def node():
    return Node()


@pytest.fixture
def notify():
    return Notify()


def each(node, kind, names=REPORTS, **fields):
    return [node.notice(kind, name, **fields) for name in names]


def test_a_failed_root_is_one_incident_that_lists_its_dependants_until_all_are_clear(node, notify):
    notify.take(node.notice("RUN_FAILED", "extract"), *each(node, "SLA_AT_RISK", **HELD))
    notify.advance(3_600)
    notify.restart()
    notify.take(*each(node, "SLA_ALARM", **HELD), *each(node, "RUN_MISSED", **HELD))
    notify.advance(3_600)
    assert notify.titles() == ["Run failed: extract", *["Held up by extract: 30 schedules"] * 2]
    assert notify.told[1][1].notice["dependants"] == REPORTS
    assert "At risk: report-0 may not finish in time\n" in notify.told[1][1].body
    assert "Deadline missed: report-0 did not finish in time\n" in notify.told[2][1].body

    notify.take(node.notice("RUN_RECOVERED", "extract"), *each(node, "SLA_RESOLVED"))
    notify.advance(60)
    notify.restart()
    assert notify.titles()[3:] == ["Not yet clear after extract: 30 schedules"]
    assert notify.open == {("default", "default/extract#runs")}
    notify.take(*each(node, "RUN_RECOVERED"))
    assert notify.actions() == ["open", "remind", "remind", "remind", "close"]
    assert (notify.open, notify.quiet, notify.paging.held_notices()) == (set(), [], set())


def test_dependants_that_overtake_the_root_are_listed_in_its_page(node, notify):
    warnings = each(node, "SLA_AT_RISK", REPORTS[:2], **HELD)
    notify.take(*warnings)
    assert notify.paging.held_notices() == {read_notice(notice).id for notice in warnings}
    notify.take(node.notice("RUN_FAILED", "extract", next_command="dueline why extract"))
    notify.advance(600)
    assert [page.body.splitlines() for _, page in notify.told] == [
        [
            "extract RUN_FAILED",
            "Also held up by extract:",
            "At risk: report-0 may not finish in time",
            "At risk: report-1 may not finish in time",
            "Next: dueline why extract",
        ]
    ]
    notify.take(node.notice("RUN_RECOVERED", "extract"), *each(node, "SLA_RESOLVED", REPORTS[:2]))
    assert (notify.actions(), notify.open) == (["open", "close"], set())


def test_a_team_that_did_not_get_the_root_s_page_gets_its_own(node):
    notify = Notify(
        remind_seconds={"data": 3_600, "bi": 3_600}, choose=lambda _, labels, __: [labels["team"]]
    )
    notify.take(node.notice("RUN_FAILED", "extract", labels={"team": "data"}))
    notify.take(*each(node, "SLA_ALARM", labels={"team": "bi"}, **HELD))
    notify.advance(5)
    assert notify.open == {("data", "default/extract#runs"), ("bi", "default/report-0#deadlines")}
    assert notify.told[1][1].notice["dependants"] == REPORTS[1:]
    notify.take(*each(node, "SLA_RESOLVED", REPORTS[:-1], labels={"team": "bi"}))
    assert len(notify.open) == 2
    notify.take(node.notice("SLA_RESOLVED", REPORTS[-1], labels={"team": "bi"}))
    assert notify.actions("bi") == ["open", "close"]


def test_an_alarm_raises_the_urgency_of_a_warning_and_a_root_that_fails_later_takes_over(node, notify):
    notify.take(*each(node, "SLA_AT_RISK", REPORTS[:2], **HELD))
    notify.advance(10)
    notify.take(node.notice("SLA_ALARM", "report-1", **HELD))
    notify.advance(5)
    assert [(page.action, page.severity) for _, page in notify.told] == [
        ("open", "warning"),
        ("open", "failure"),
    ]
    notify.take(node.notice("RUN_FAILED", "extract"))
    assert notify.open == {("default", "default/extract#runs")}
    assert sorted(notify.told[-1][1].notice["dependants"]) == REPORTS[:2]


def test_a_dependant_with_a_problem_of_its_own_pages_by_itself(node, notify):
    notify.take(node.notice("RUN_FAILED", "extract"), node.notice("SLA_AT_RISK", "report", **HELD))
    notify.advance(60)
    notify.take(
        node.notice("RUN_RECOVERED", "extract"), node.notice("SLA_ALARM", "report", cause="no_worker")
    )
    assert notify.open == {("default", "default/report#deadlines")}


def test_an_alarm_that_is_over_before_it_is_told_still_pages(node, notify):
    notify.take(node.notice("SLA_ALARM", "report", **HELD), node.notice("SLA_RESOLVED", "report"))
    notify.advance(5)
    assert notify.actions() == ["open", "close"]


def test_news_that_is_over_with_the_root_s_incident_goes_into_its_all_clear(node, notify):
    notify.take(node.notice("RUN_FAILED", "extract"), node.notice("SLA_ALARM", "report", **HELD))
    notify.take(node.notice("RUN_RECOVERED", "extract"), node.notice("SLA_RESOLVED", "report"))
    assert (notify.actions(), notify.paging.held_notices()) == (["open", "close"], set())
    assert "now clear:\nDeadline missed: report did not finish in time" in notify.told[1][1].body


def test_many_roots_at_once_still_make_a_summary(node, notify):
    for name in REPORTS:
        notify.take(node.notice("SLA_ALARM", name, blocked_by=f"default/{name}-input@2030-01-07T02:00:00Z"))
    notify.advance(10)
    assert len(notify.open) == 6


@pytest.mark.parametrize("seed", range(60))
def test_in_any_order_a_pager_has_an_incident_open_exactly_while_something_is_wrong(node, notify, seed):
    draw, wrong = random.Random(seed), set()
    for _ in range(60):
        name, kind = (
            draw.choice("abcd"),
            draw.choice(["RUN_FAILED", "RUN_MISSED", "SLA_ALARM", "SLA_AT_RISK"]),
        )
        all_clear = (name, "SLA_RESOLVED" if kind.startswith("SLA") else "RUN_RECOVERED")
        root = {"blocked_by": f"default/{draw.choice('abz')}@2030-01-07T02:00:00Z", "cause": "upstream"}
        if all_clear in wrong and draw.random() < 0.7:
            wrong.remove(all_clear)
            notify.take(node.notice(all_clear[1], name))
        else:
            wrong.add(all_clear)
            notify.take(
                node.notice(kind, name, **(root if kind != "RUN_FAILED" and draw.random() < 0.8 else {}))
            )
        notify.advance(pause := draw.choice([0, 1, 20, 400, 4_000]))
        if pause >= 400:
            assert bool(notify.open) == bool(wrong)
            notify.restart()
    notify.take(*(node.notice(kind, name) for name, kind in sorted(wrong)))
    notify.advance(4_000)
    assert (notify.open, notify.paging.held_notices()) == (set(), set())
    assert notify.paging.state.targets["default"].groups == {}


def test_runs_missed_after_the_root_s_all_clear_only_warn_unless_their_root_was_never_paged(node, notify):
    def opened():
        notify.advance(60)
        return [(page.title, page.severity) for _, page in notify.told if page.action == "open"][1:]

    notify.take(node.notice("RUN_FAILED", "extract", run_id=HELD["blocked_by"]))
    notify.take(node.notice("RUN_RECOVERED", "extract"))
    notify.restart()
    notify.take(*each(node, "RUN_MISSED", **HELD))
    assert opened() == [("Run missed: report-0", "warning")]
    notify.take(node.notice("RUN_FAILED", "report-0"), node.notice("RUN_FAILED", "report-1"))
    assert opened()[1:] == [("Run failed: report-0", "failure"), ("Run failed: report-1", "failure")]
    notify.take(*each(node, "RUN_RECOVERED"))
    dropped = HELD | {"blocked_by": "default/extract@2030-01-08T02:00:00Z"}
    notify.take(node.notice("RUN_MISSED", "stock", **dropped))
    assert opened()[3:] == [("Run missed: stock", "failure")]


def test_a_dependant_that_moves_to_another_root_is_soon_listed_there(node):
    notify = Notify(remind_seconds={"default": 3_600})
    by_load = {**HELD, "blocked_by": "default/load@2030-01-07T02:00:00Z"}
    notify.take(node.notice("RUN_FAILED", "extract"), node.notice("RUN_MISSED", "report", **HELD))
    notify.advance(3_000)
    notify.take(node.notice("RUN_FAILED", "load"), node.notice("RUN_MISSED", "other", **by_load))
    notify.advance(60)
    notify.take(node.notice("RUN_MISSED", "report", **by_load))
    notify.advance(1_800)
    listings = [page.notice.get("dependants") for _, page in notify.told if "load" in page.incident]
    assert sorted(listings[-1]) == ["other", "report"]
