"""Routes files, and the targets that they choose."""

import json
import tomllib

import jsonschema
import pytest

from dueline.definitions.routes_file import load_routes_file, routes_file_schema
from dueline.definitions.variables import UnsetVariable, fill_in
from dueline.messages.errors import Refusal
from dueline.rules.paging.routes import choose_routes, targets_of
from tests.support.command_line import dueline

TEAMS = """
[targets]
ops = "http://127.0.0.1/ops"
data = { url = "${DATA_URL}", remind = "4h" }
pager = "http://127.0.0.1/pager"
archive = "http://127.0.0.1/archive"

[routes.data]
labels = { team = ["data", " ml"] }
to = "data"

[routes.urgent]
namespace = ["shop", "bank"]
labels = { team = "data", tier = "1" }
kind = ["run", "SLA_ALARM"]
to = ["pager", "data"]

[routes.staging]
namespace = "staging"
to = []

[routes.everything]
to = "archive"

[routes.default]
to = "ops"
"""
SMALLEST = '[targets]\nops = "http://127.0.0.1/"\n[routes.default]\nto = "ops"\n'


@pytest.fixture
def write(tmp_path):
    def write(text, name="routes.toml", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("namespace", "labels", "kind", "targets"),
    [
        ("shop", {"team": "data", "tier": "1"}, "run.missed", ["data", "pager", "archive"]),
        ("bank", {"team": "data", "tier": "1"}, "sla.alarm", ["data", "pager", "archive"]),
        ("shop", {"team": "data", "tier": "1"}, "sla.at_risk", ["data", "archive"]),
        ("shop", {"team": "data"}, "run.failed", ["data", "archive"]),
        ("other", {"team": "ml\u00a0", "tier": "1"}, "run.failed", ["data", "archive"]),
        ("staging", {}, "run.failed", ["archive"]),
        ("shop", {"team": "web"}, "run.failed", ["archive", "ops"]),
        ("", {}, "not.known.yet", ["archive", "ops"]),
    ],
)
def test_who_hears_of_what(write, namespace, labels, kind, targets):
    routes = load_routes_file(write(TEAMS)).routes
    assert targets_of(choose_routes(routes, namespace, labels, kind)) == targets


def test_json_and_a_file_from_windows_mean_the_same_and_fit_the_schema(write):
    loaded, document = load_routes_file(write(TEAMS)), tomllib.loads(TEAMS)
    assert [each.remind_seconds for each in loaded.targets.values()] == [3_600, 14_400, 3_600, 3_600]
    assert load_routes_file(write(json.dumps(document), "routes.json")) == loaded
    assert load_routes_file(write(TEAMS.replace("\n", "\r\n"), encoding="utf-16")) == loaded
    jsonschema.validate(document, routes_file_schema())


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (SMALLEST.replace("default", "all"), "routes.default: is required"),
        (SMALLEST + 'kind = "run"', "route default: gets what no other route matches"),
        (SMALLEST.replace('to = "ops"', "to = []"), "route default: gets what no other route matches"),
        (
            SMALLEST + '[routes.a]\nto = "opps"',
            'route a: to: the target "opps" is unknown; did you mean "ops"?',
        ),
        (SMALLEST + '[routes.a]\nkind = "run"', "route a: to: is required"),
        (SMALLEST + "[routes.a]\nto = []\nlabel = {}", 'route a: label: the key "label" is unknown; did you'),
        (SMALLEST + '[routes.a]\nto = []\nkind = "run.faild"', 'kind: "run.faild" is unknown; did you mean'),
        (SMALLEST + "[routes.a]\nto = []\nkind = []", "route a: kind: is an empty list"),
        (
            SMALLEST + '[routes.a]\nto = []\nnamespace = "shop-*"',
            "route a: namespace: expected 1 to 64 letters",
        ),
        (SMALLEST + "[routes.a]\nto = []\nlabels.tier = 1", "route a: labels: tier: expected text in quotes"),
        (SMALLEST + '[routes.a]\nto = "slack://s3cret"', "route a: to: expected a target's name, got a URL"),
        (SMALLEST + '[routes]\na = "slack://s3cret"', "route a: expected a table"),
        (SMALLEST + '[targets.a]\nremind = "1h"', "target a: url: is required"),
        (SMALLEST + '[targets.a]\nurl = "x"\nremind = 5', "target a: remind: expected at least a minute"),
        (
            SMALLEST + '[targets.a]\nurl = "slack://s3cret${"',
            "target a: url: expected ${NAME} for a variable",
        ),
        (SMALLEST + '[targets."slack://s3cret"]\nurl = "x"', "name: expected a short name and not a URL"),
        (SMALLEST + "[targets.a]\nurl = slack://s3cret/x", "is not valid TOML"),
        ('[[routes]]\nto = "ops"', "routes: expected a table of names, such as [routes.NAME]"),
    ],
)
def test_a_mistake_is_named_and_no_url_is_shown(write, text, problem):
    with pytest.raises(Refusal) as raised:
        load_routes_file(write(text))
    assert problem in raised.value.problems[0]
    assert "s3cret" not in str(raised.value)


def test_variables_fill_a_url_once():
    assert fill_in("x://${A}:$B@h/$$", {"A": "$B\n", "B": "b"}) == "x://$B:b@h/$"


@pytest.mark.parametrize(
    ("url", "problem"),
    [("x://${a}", "the variable a is not"), ("$EMPTY", "EMPTY is not set, or is"), ("x://pa$s3cret", "$$")],
)
def test_an_unset_variable_is_named_unless_it_may_be_part_of_a_password(url, problem):
    with pytest.raises(UnsetVariable) as raised:
        fill_in(url, {"EMPTY": ""})
    assert (problem in str(raised.value), "s3cret" in str(raised.value)) == (True, False)


def test_check_warns_of_what_it_cannot_know_and_refuses_a_bad_url(write):
    path = write(TEAMS + '[targets.spare]\nurl = "http://127.0.0.1/"')
    checked = dueline("check", path, env={"DATA_URL": None})
    assert (checked.exit_code, checked.stdout) == (0, f"{path}: ok, 5 routes and 5 targets\n")
    assert [line.partition(f"{path}: ")[2] for line in checked.stderr.splitlines()] == [
        "target spare: no route sends to it",
        "target data: its URL was not checked: the variable DATA_URL is not set, or is empty",
    ]
    checked = dueline("check", path, "--json", env={"DATA_URL": "nosuch://s3cret"})
    assert (checked.exit_code, "s3cret" in checked.output) == (2, False)
    assert "target data: is neither" in json.loads(checked.stdout)["problems"][0]
