"""Incidents at PagerDuty and Opsgenie, as servers on loopback keep them."""

import pytest

from dueline.runners.notifier.targets import open_target
from dueline.runners.outside_http import Undelivered
from tests.runners.notifier.pager_servers import KEY, OpsgenieServer, PagerDutyServer
from tests.runners.notifier.pages import page


@pytest.fixture(params=[PagerDutyServer, OpsgenieServer])
def pager(request):
    with request.param() as server:
        yield server


@pytest.fixture
def opsgenie():
    with OpsgenieServer() as server:
        yield server


def send(url, *pages, name="oncall"):
    """Opens the target anew for each page, as a restart would."""
    for each in pages:
        open_target(url, name, name).send(each)


def test_an_all_clear_closes_its_own_incident_and_no_other(pager):
    send(
        pager.url(), page("a"), page("b"), page("a", "remind", title="still"), page("a", "close", title="ok")
    )
    assert pager.states() == [("closed", 2), ("open", 1)]
    send(pager.url(), page("a"))
    assert pager.states() == [("closed", 2), ("open", 1), ("open", 1)]


def test_closing_what_is_not_open_is_delivered_and_opens_nothing(pager):
    send(pager.url(), page("a", "close", is_quiet=True))
    assert pager.states() == []


def test_long_and_odd_names_fit_and_stay_apart(pager):
    names = [f"n/{'日本/?#% ' * 80}{end}#runs" for end in "甲乙"]
    send(pager.url(), *(page(name, title="😀" * 2_000, body="\x01" * 600_000) for name in names))
    send(pager.url(), page(names[1], "close", body="x" * 600_000))
    assert pager.states() == [("open", 1), ("closed", 1)]


def test_two_targets_of_one_account_each_get_their_incident(pager):
    for name in ("data", "web"):
        send(pager.url(), page("a"), name=name)
    send(pager.url(), page("a", "close"), name="web")
    assert pager.states() == [("open", 1), ("closed", 1)]


def test_a_fixed_key_in_the_url_keeps_installations_apart_and_does_not_join_incidents(pager):
    staging, production = (pager.url(options=f"&dedup={each}&alias={each}") for each in ("staging", "prod"))
    send(staging, page("a"), page("b"))
    send(production, page("a"), page("a", "close"))
    assert pager.states() == [("open", 1), ("open", 1), ("closed", 1)]


def test_a_rate_limit_is_no_delivery(pager):
    pager.busy_for = 1
    with pytest.raises(Undelivered, match="429") as raised:
        send(pager.url(), page())
    assert not raised.value.is_bad_content
    assert raised.value.wait_seconds == (60 if isinstance(pager, PagerDutyServer) else 0)


def test_pagerduty_gets_the_options_of_an_apprise_url():
    options = "&group=g&class=c&click=https://example.com/&severity=error&+team=data"
    with PagerDutyServer() as server:
        send(server.url("/host/part", options), page(title="Failed: a", body="It failed.\nNext: why"))
        send(server.url(), page("b", severity="warning"))
    first, second = (each["request"] for each in server.incidents)
    assert (first["routing_key"], first["links"]) == (KEY, [{"href": "https://example.com/"}])
    assert first["payload"] == {
        "summary": "Failed: a. It failed.",
        "severity": "error",
        "source": "host",
        "component": "part",
        "group": "g",
        "class": "c",
        "custom_details": {"message": "It failed.\nNext: why", "team": "data"},
    }
    assert second["payload"]["severity"] == "warning"


def test_opsgenie_gets_the_options_of_an_apprise_url(opsgenie):
    send(opsgenie.url("/#data/@ann", "&priority=p2&tags=x,y&entity=shop&+team=data"), page(body="It failed."))
    [alert] = (each["request"] for each in opsgenie.incidents)
    assert alert.pop("alias").startswith("dueline-oncall-default-a-runs-")
    assert alert == {
        "message": "title",
        "description": "It failed.",
        "priority": "P2",
        "responders": [{"type": "team", "name": "data"}, {"type": "user", "username": "ann"}],
        "entity": "shop",
        "tags": ["x", "y"],
        "details": {"type": "failure", "team": "data"},
        "source": "Dueline",
    }


def test_a_url_that_makes_no_alerts_of_warnings_still_makes_none(opsgenie):
    send(opsgenie.url(options="&:warning=note"), page("a", severity="warning"), page("b"))
    assert [each["request"]["description"] for each in opsgenie.incidents] == ["open b"]


def test_a_page_is_not_done_until_opsgenie_has_carried_it_out(opsgenie):
    opsgenie.polls_needed = 2
    send(opsgenie.url(), page())
    assert opsgenie.states() == [("open", 1)]
    opsgenie.makes_alerts = False
    with pytest.raises(Undelivered, match="made no alert"):
        send(opsgenie.url(), page("b"))


def test_an_opsgenie_key_that_may_not_read_still_opens_and_closes(opsgenie):
    opsgenie.may_read = False
    send(opsgenie.url(), page(), page(action="close"))
    assert opsgenie.states() == [("closed", 1)]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("pagerduty://key@token", "https://events.pagerduty.com/v2/enqueue"),
        ("pagerduty://key@token?region=EU", "https://events.eu.pagerduty.com/v2/enqueue"),
        ("opsgenie://key", "https://api.opsgenie.com/v2/alerts"),
        ("opsgenie://key?region=eu", "https://api.eu.opsgenie.com/v2/alerts"),
    ],
)
def test_the_region_chooses_the_address(url, address):
    assert open_target(url, "name", "label").send.__self__.address.url == address
