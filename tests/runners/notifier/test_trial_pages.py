"""`dueline notify --test`, which needs no broker."""

import os

from tests.cli.helpers import rows_of, run
from tests.runners.notifier.pager_servers import PagerDutyServer
from tests.runners.notifier.webhook import Webhook

ROUTES = """
[targets]
ops = "${OPS}"
pager = "${PAGER_URL}"

[routes.data]
labels = { team = "data" }
to = "pager"

[routes.default]
to = "ops"
"""


def test_it_pages_and_clears_each_target_and_reports_those_that_fail(tmp_path):
    (path := tmp_path / "routes.toml").write_text(ROUTES)
    with Webhook() as ops, Webhook() as dead, PagerDutyServer() as pager:
        dead.status_for = lambda payload: 403
        variables = {"OPS": f"{ops.url}/s3cret", "PAGER_URL": pager.url(), "DUELINE_LOG_LEVEL": "debug"}
        command, env = ("notify", "--test", "--routes", str(path)), os.environ | variables

        status, output, _ = run(*command, "--label", "team=data", "--dry-run", env=env)
        assert (status, rows_of(output)[1:]) == (0, [["pager (Pager Duty)", "data", "would be paged"]])
        assert (pager.incidents, ops.requests) == ([], [])

        status, output, errors = run(*command, f"{dead.url}/s3cret", env=env)
    assert (status, "s3cret" in output + errors) == (1, False)
    assert rows_of(output)[1:] == [
        ["URL 1 (webhook)", "URL…", "the page failed: it answered with HTTP status 403"],
        ["ops (webhook)", "default", "took the page and its all-clear"],
        ["pager (Pager Duty)", "data", "took the page and its all-clear"],
    ]
    assert ([each["action"] for each in ops.accepted], pager.states()) == (["open", "close"], [("closed", 1)])


def test_bad_urls_and_unset_variables_are_bad_input_and_no_url_is_shown(tmp_path):
    (path := tmp_path / "routes.toml").write_text(ROUTES)
    urls = ("s3cret", "http://127.0.0.1/", "nosuch://s3cret", "http://", "http://s3cret:port/")
    status, _, errors = run("notify", "--routes", str(path), *urls, env=os.environ | {"OPS": "s3cret"})
    places = [line.partition(":")[0] for line in errors.splitlines()]
    assert (status, places) == (2, ["URL 1", "URL 3", "URL 4", "URL 5", "target ops", "target pager"])
    assert ("s3cret" in errors, "PAGER_URL is not set" in errors) == (False, True)
