"""Who may read and change, through the API and the dashboard."""

from urllib.parse import urlencode

import pytest
from starlette.requests import Request

from dueline.web.access import Access
from tests.cli.helpers import dead_broker, run
from tests.support.node import NodeProcess
from tests.web.helpers import BEARER, TOKEN, fetch, send

pytestmark = pytest.mark.xdist_group("web")

READ = {"type": "shards"}
PAGES = ["/", "/schedules", "/deadlines", "/shards"]
SCHEDULE_PAGES = [f"/{page}?schedule=warehouse-load" for page in ("schedule", "why", "backfill")]


@pytest.fixture
def pause(client, namespace):
    """A change that no test of refusals may get through."""
    client.put_schedule("job", {})
    yield {"type": "pause", "namespace": namespace, "schedule": "job"}
    assert not client.describe("job").paused


def sign_in(node, **fields):
    return fetch(node, "/sign-in", urlencode({"token": TOKEN, **fields}))


def session(node):
    return {"cookie": sign_in(node).headers["set-cookie"].partition(";")[0]}


def request_with(**headers):
    return Request({"type": "http", "headers": [(k.encode(), v.encode()) for k, v in headers.items()]})


def test_on_loopback_a_read_needs_no_token_and_a_change_does(node, pause):
    assert send(node, READ, {}).status == 200
    for message in (pause, [READ, pause], {"type": "nonsense"}, [[pause]]):
        refused = send(node, message, {})
        assert (refused.status, refused.headers["www-authenticate"]) == (401, "Bearer")
    assert send(node, {"type": "heartbeat", "run_id": "x"}, {}, "events").status == 401
    for wrong in (f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer", "Bearer \xe9", f"Basic {TOKEN}"):
        assert send(node, pause, {"authorization": wrong}).status == 401
    for kind in ("pause", "resume", "trigger", "backfill", "cancel_run"):
        assert fetch(node, f"/actions/{kind}", urlencode(pause)).status == 401


@pytest.mark.parametrize(
    "headers",
    [{"host": "rebound.example"}, {"host": "127.0.0.1.rebound.example"}, {"x-forwarded-for": "192.0.2.1"}],
    ids=["rebound", "lookalike", "proxied"],
)
def test_under_another_name_or_through_a_proxy_a_read_needs_the_token(node, headers):
    for path in [*PAGES, *SCHEDULE_PAGES, "/api/openapi.json"]:
        refused = fetch(node, path, headers=headers)
        assert (refused.status, "Berlin" in refused.text) == (401, False), path
    assert send(node, READ, headers).status == 401
    assert send(node, READ, headers | BEARER).status == 200
    assert fetch(node, "/schedules", headers=headers | session(node)).status == 200
    assert {fetch(node, path, headers=headers).status for path in ("/healthz", "/readyz", "/metrics")} == {
        200
    }


@pytest.mark.parametrize(("address", "may_read"), [("::1", True), ("0.0.0.0", False), ("192.0.2.1", False)])
def test_off_loopback_no_host_header_stands_in_for_the_token(address, may_read):
    assert Access(TOKEN, address).is_local(request_with(host="localhost:9470")) == may_read


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_another_sites_page_cannot_write_even_with_credentials(node, pause, headers):
    assert send(node, pause, BEARER | headers).status == 403
    assert fetch(node, "/actions/pause", urlencode(pause), session(node) | headers).status == 403
    assert fetch(node, "/sign-in", urlencode({"token": TOKEN}), headers).status == 403


def test_a_cookie_opens_neither_the_api_nor_a_change_by_link(node, pause):
    assert send(node, pause, session(node)).status == 401
    assert fetch(node, f"/actions/pause?{urlencode(pause)}", headers=session(node)).status == 405


def test_a_session_holds_no_token_and_leads_only_to_our_own_pages(node):
    cookie = sign_in(node).headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, TOKEN in cookie) == (True, True, False)
    assert sign_in(node, back="/schedules?q=a").headers["location"] == "/schedules?q=a"
    for back in ("//other.example", "/\\other.example", "https://other.example", "/?\r\nx: y"):
        assert sign_in(node, back=back).headers["location"] == "/"
    wrong = sign_in(node, token="not-the-right-token")
    assert (wrong.status, wrong.headers["set-cookie"], "not-the-right" in wrong.text) == (401, None, False)


def test_every_answer_forbids_framing_and_foreign_code(node):
    for path in ("/shards", "/nowhere", "/static/dashboard.js", "/api/openapi.json"):
        headers = fetch(node, path).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert ("unsafe" in policy, headers["x-content-type-options"]) == (False, "nosniff")
    assert fetch(node, "/static/../access.py").status == 404


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/schedule", 400, "schedule: is missing"),
        ("/schedule?schedule=absent", 404, "absent"),
        ("/schedule?schedule=a%00b", 400, "printable text"),
        ("/schedule?schedule=warehouse-load&page=x", 400, "page: expected"),
        ("/schedules?state=pased", 400, "did you mean"),
        ("/schedules?page=%00", 400, "page: expected"),
        ("/schedules?namespace=a/b", 400, "namespace: expected"),
        ("/why?run_id=nonsense", 404, "no run has the id"),
        ("/why?schedule=warehouse-load&time=teatime", 400, "teatime"),
        ("/backfill?schedule=warehouse-load&from=2030-01-02&to=2030-01-01", 400, "is before"),
        ("/deadlines?days=1000000", 400, "days:"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(node, path, status, cause):
    answer = fetch(node, path)
    assert (answer.status, cause in answer.text) == (status, True), answer.text[-600:]


def test_a_node_without_a_token_is_read_only_and_says_what_is_empty(broker_url, tmp_path):
    with NodeProcess(broker_url, tmp_path) as node:
        assert send(node, READ, {}).status == 200
        for headers in ({}, BEARER, {"authorization": "Bearer "}):
            refused = send(node, {"type": "put_schedule", "schedule": "job", "definition": {}}, headers)
            assert (refused.status, "started without --token" in refused.text) == (403, True)
        assert sign_in(node, token="").status == 401
        assert fetch(node, "/", headers={"host": "rebound.example"}).status == 403
        for path, phrase in zip(PAGES, ("Nothing is due", "No schedules yet", "No violations"), strict=False):
            assert phrase in fetch(node, path).text
        assert node.stop() == 0


def test_without_its_broker_a_node_still_shows_pages_and_refuses_changes(tmp_path):
    with dead_broker(hangs=False) as url:
        node = NodeProcess(url, tmp_path, "--token", TOKEN).start(wait=False)
        try:
            node.await_listening()
            pause = {"type": "pause", "schedule": "job"}
            assert send(node, pause).status == 503
            assert fetch(node, "/actions/pause", urlencode(pause), session(node)).status == 503
            repeated = fetch(node, "/actions/pause", urlencode(pause | {"again": 1}), session(node))
            assert "The outcome is unknown" in repeated.text
            for path in PAGES:
                page = fetch(node, path)
                assert (page.status, "is not ready" in page.text, "s3cret" in page.text) == (200, True, False)
            assert "Unowned" in page.text
        finally:
            node.kill()


def test_a_weak_token_is_refused_before_a_store_is_made(broker_url, tmp_path):
    status, _, errors = run("serve", "--broker", broker_url, "--http", "127.0.0.1:0", "--token", "hunter2")
    assert (status, "token: expected 16" in errors, "hunter2" in errors) == (2, True, False)
    assert not (tmp_path / "dueline.db").exists()
