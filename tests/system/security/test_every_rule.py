"""Walks every command, query, event, route and page with every role, inside and outside its namespace.

A new one fails here until it has a rule. The rules are written out, so that they check `rules/access.py`.
"""

import contextlib
import json
from typing import get_args
from unittest import mock
from urllib.parse import urlencode

import pytest
from prometheus_client import CollectorRegistry

from dueline.messages.access_commands import AccessRequest
from dueline.messages.commands import Change, Query
from dueline.messages.events import Event
from dueline.rules.access import NEEDS
from dueline.sdk import Client
from dueline.web.app import all_routes
from dueline.web.site import Site
from tests.support.node import NodeProcess
from tests.support.waiting import until
from tests.web.helpers import BEARER, TOKEN, fetch, send

pytestmark = pytest.mark.xdist_group("roles")

OWN, OTHER = "billing", "hidden-team"
READ, OPERATE, ADMIN, REPORT = (
    {"viewer", "operator", "admin"},
    {"operator", "admin"},
    {"admin"},
    {"reporter", "admin"},
)
ROLES = sorted(READ | REPORT)
PAST = "2020-01-01T00:00:00Z"
# Stands for the id of a run in the namespace that is being tried.
RUN = "RUN"

# Each type, the roles that may send it in a namespace of theirs, and its other fields.
JOB = {"schedule": "job"}
SAMPLES = {
    "describe": (READ, JOB),
    "doctor": (READ, {}),
    "list_history": (READ, {}),
    "list_pools": (READ, {}),
    "list_runs": (READ, {}),
    "list_schedules": (READ, {}),
    "list_violations": (READ, {}),
    "list_windows": (READ, {}),
    "read_log": (READ, {"run_id": RUN}),
    "sla_report": (READ, {}),
    "why": (READ, {"run_id": RUN}),
    "backfill": (OPERATE, {**JOB, "from": PAST, "to": PAST}),
    "cancel_run": (OPERATE, {"run_id": RUN}),
    "pause": (OPERATE, JOB),
    "rerun": (OPERATE, {**JOB, "time": PAST, "downstream": True}),
    "resume": (OPERATE, JOB),
    "skip": (OPERATE, JOB),
    "trigger": (OPERATE, JOB),
    "delete_pool": (ADMIN, {"pool": "spare"}),
    "delete_schedule": (ADMIN, {"schedule": "spare"}),
    "delete_window": (ADMIN, {"window": "spare"}),
    "put_pool": (ADMIN, {"pool": "spare", "definition": {"slots": 1}}),
    "put_schedule": (ADMIN, {"schedule": "spare", "definition": {}}),
    "put_window": (
        ADMIN,
        {"window": "spare", "definition": {"start": "2099-01-01T00:00:00Z", "duration": "1h"}},
    ),
}
EVENTS = {
    "started": {"run_id": RUN},
    "heartbeat": {"run_id": RUN},
    "step": {"run_id": RUN, "step": "one", "status": "started"},
    "completed": {"run_id": RUN, "status": "succeeded"},
}
# These concern the whole installation, so the role must hold in every namespace.
OF_ALL = {
    "shards": (READ, {}),
    "list_grants": (ADMIN, {}),
    "create_token": (ADMIN, {"name": "spare", "role": "viewer", "namespaces": [OWN]}),
    "revoke_token": (ADMIN, {"name": "spare"}),
    "grant_user": (ADMIN, {"name": "spare", "role": "viewer", "namespaces": [OWN]}),
    "revoke_user": (ADMIN, {"name": "spare"}),
    "enforce_roles": (ADMIN, {"enforced": False}),
}
LISTINGS = [kind for kind, (roles, fields) in SAMPLES.items() if roles is READ and not fields]

PLACE = {"namespace": "NAMESPACE"}
PAGES = {
    "/schedules": PLACE,
    "/schedule": PLACE | JOB,
    "/backfill": PLACE | JOB | {"from": PAST, "to": PAST},
    "/why": {"run_id": RUN},
    "/log": {"run_id": RUN},
    "/log/download": {"run_id": RUN},
    "/grid": PLACE | JOB,
    "/dependencies": PLACE | JOB,
    "/pools": PLACE,
    "/windows": PLACE,
    "/history": PLACE,
    "/deadlines": PLACE,
    "/deadlines.csv": PLACE,
    "/violations.csv": PLACE,
    "/runs": PLACE,
}
PREVIEWS = {"/rerun": PLACE | JOB | {"time": PAST, "downstream": "true"}, "/skip": PLACE | JOB}
PAGES_OF_ALL = ["/shards"]
BUTTONS = [
    f"/actions/{kind}" for kind in ("pause", "resume", "trigger", "backfill", "cancel_run", "rerun", "skip")
]
ADMINS_BUTTONS = {
    "/actions/put_pool": {"pool": "spare", "slots": 1},
    "/actions/delete_window": {"window": "spare"},
}
# The tests below try each of these by itself.
OTHER_ROUTES = [
    "/",
    "/finding",
    "/api/commands",
    "/api/events",
    "/api/logs",
    "/api/dead-letters",
    "/api/openapi.json",
    "/ping/{rest:path}",
]
OPEN_ROUTES = ["/healthz", "/readyz", "/metrics", "/metrics/findings", "/static", "/sign-in", "/sign-out"]

# Whose role, where it holds (None is everywhere), and where it is tried.
CASES = [(role, *places) for role in ROLES for places in ((OWN, OWN), (OWN, OTHER), (None, OWN))]


def tags(union):
    return {kind.__struct_config__.tag for kind in get_args(union)}


def filled(fields, namespace, runs):
    values = {RUN: runs[namespace], "NAMESPACE": namespace}
    return {
        key: values.get(value, value) if isinstance(value, str) else value for key, value in fields.items()
    }


def messages(role, scope, namespace, runs):
    """Yields each message with its inbox, and whether it must be let through."""
    is_inside = scope in (None, namespace)
    for kind, (roles, fields) in SAMPLES.items():
        # A run's id must outweigh the namespace that is claimed beside it.
        place = {} if "run_id" in fields else {"namespace": namespace}
        yield (
            "commands",
            {"type": kind, **place, **filled(fields, namespace, runs)},
            is_inside and role in roles,
        )
    for kind, fields in EVENTS.items():
        event = {"type": kind, "namespace": OWN, **filled(fields, namespace, runs)}
        yield "events", event, is_inside and role in REPORT
    for kind, (roles, fields) in OF_ALL.items():
        yield "commands", {"type": kind, **fields}, scope is None and role in roles


def check(reply, is_allowed, message):
    if is_allowed:
        assert reply["ok"] or reply["error"]["code"] in ("not_found", "conflict"), (message, reply)
    else:
        assert not reply["ok"] and reply["error"]["code"] == "denied", (message, reply)
        assert "needs the role" in reply["error"]["message"]


def populate(ask):
    """Gives each namespace something of every kind, and returns the id of a run in each."""
    runs = {}
    for namespace in (OWN, OTHER):
        place = {"namespace": namespace}
        definition = {"cron": "0 0 1 1 *", "overlap": "allow_all", "queue": "nobody"}
        late = {"every": "1s", "protocol": "watch", "sla": {"expected_end_time": "+1s"}}
        replies = ask(
            [
                {"type": "put_schedule", **place, **JOB, "definition": definition},
                {"type": "put_schedule", **place, "schedule": "late", "definition": late},
                {"type": "put_schedule", **place, "schedule": f"only-{len(namespace)}", "definition": {}},
                {"type": "put_pool", **place, **SAMPLES["put_pool"][1], "pool": "kept"},
                {"type": "put_window", **place, **SAMPLES["put_window"][1], "window": "kept"},
                {"type": "trigger", **place, **JOB},
            ]
        )
        assert all(reply["ok"] for reply in replies), replies
        runs[namespace] = replies[-1]["result"]["run_id"]
    follower = {"cron": "0 0 1 1 *", "after": [{"schedule": "job", "namespace": OWN}]}
    assert ask(
        [{"type": "put_schedule", "namespace": OTHER, "schedule": "follower", "definition": follower}]
    )[0]["ok"]
    return runs


def is_post(path):
    return path.startswith(("/actions", "/api", "/sign-out")) and "openapi" not in path


def test_every_message_has_a_rule():
    assert tags(Change | Query | AccessRequest) == {*SAMPLES, *OF_ALL}
    assert tags(Event) == set(EVENTS)
    assert set(NEEDS) == {*SAMPLES, *OF_ALL, *EVENTS, "log"}


def test_every_route_has_a_rule():
    site = Site(mock.Mock(), mock.Mock(), lambda: None)
    routes = all_routes(CollectorRegistry(), site, None, None)
    served = {route.path for route in routes}
    assert served == {
        *PAGES,
        *PREVIEWS,
        *PAGES_OF_ALL,
        *BUTTONS,
        *ADMINS_BUTTONS,
        *OTHER_ROUTES,
        *OPEN_ROUTES,
    }

    # A further method on a known path is a new route too.
    methods = {(route.path, method) for route in routes for method in getattr(route, "methods", ())}
    posts = {path for path in served if is_post(path)}
    assert {each for each in methods if each[1] != "HEAD"} == {
        *((path, "GET") for path in served - posts - {"/static"}),
        *((path, "POST") for path in (*posts, "/sign-in", "/ping/{rest:path}")),
        ("/ping/{rest:path}", "PUT"),
    }


def test_every_message_over_amqp(world):
    runs = populate(world.request)
    world.advance(3)
    for role, scope, _ in CASES:
        grant = {
            "type": "grant_user",
            "name": f"{role}-{scope}",
            "role": role,
            "namespaces": scope and [scope],
        }
        assert world.request(grant).ok

    def ask(message, user, inbox="commands"):
        sent = world.send(f"dueline.{inbox}", message, encoding="json", user_id=user)
        return json.loads(world.reply_message(sent).body)

    def as_root(message):
        return ask(message, "admin-None")["result"]

    def state():
        return [as_root({"type": kind, "namespace": "*"}) for kind in ("list_history", "list_runs")]

    for role, scope, namespace in [*CASES, ("stranger", None, OWN), (None, None, OWN)]:
        as_root({"type": "enforce_roles", "enforced": True})
        world.advance(1)
        sent = list(messages(role, scope, namespace, runs))
        before, denials = state(), world.metric("dueline_denials_total")
        for wanted in (False, True):
            for inbox, message, is_allowed in sent:
                if is_allowed == wanted:
                    check(ask(message, role and f"{role}-{scope}", inbox), is_allowed, message)
            assert wanted or state() == before
        assert world.metric("dueline_denials_total") - denials == sum(not each[2] for each in sent)

    as_root({"type": "enforce_roles", "enforced": True})
    for kind in LISTINGS:
        everything = {"type": kind, "namespace": "*"}
        assert OTHER in str(as_root(everything)), kind
        for more in ({}, {"namespaces": [OWN, OTHER]}):
            reply = str(ask(everything | more, f"admin-{OWN}")["result"])
            assert (OWN in reply, OTHER in reply) == (True, False), kind


@pytest.fixture(scope="module")
def site(rabbitmq, tmp_path_factory):
    """A node, the id of a run in each namespace, and a token for each role and scope."""
    with rabbitmq.virtual_host() as url, contextlib.ExitStack() as stack:
        node = stack.enter_context(
            NodeProcess(url, tmp_path_factory.mktemp("roles"), "--shards", "1", "--token", TOKEN)
        )
        runs = populate(lambda commands: send(node, commands).json)
        for namespace, run_id in runs.items():
            chunk = {"type": "log", "run_id": run_id, "offset": 0, "text": f"output of {namespace}"}
            assert send(node, chunk, inbox="logs").status == 200
        with Client(server=node.http, token=TOKEN) as client:
            tokens = {
                (role, scope): client.create_token(f"{role}-{scope}", role, namespaces=scope and [scope])
                for role in ROLES
                for scope in (OWN, None)
            }
            until(lambda: all(client.list_violations(namespace=each).items for each in runs))
            for namespace in runs:
                client.pause("late", namespace=namespace)
        yield node, runs, tokens
        assert node.faults() == []


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def newest_change(node):
    return send(node, {"type": "list_history", "namespace": "*", "limit": 1}).json


@pytest.mark.parametrize(("role", "scope", "namespace"), CASES)
def test_every_route(site, role, scope, namespace):
    node, runs, tokens = site
    token, is_inside = tokens[role, scope], scope in (None, namespace)
    signed_in = fetch(node, "/sign-in", urlencode({"token": token}))
    assert signed_in.status == (303 if role in READ else 403)
    browser = {"cookie": signed_in.headers["set-cookie"].partition(";")[0]} if role in READ else bearer(token)
    before = newest_change(node)

    def expect(answer, is_allowed, what):
        assert answer.status in ((200, 303, 404, 409) if is_allowed else (403,)), (what, answer.text[-500:])
        assert is_allowed or "needs the role" in answer.text or "only a reporter" in answer.text
        assert not (scope and is_inside and OTHER in answer.text), what

    for inbox, message, is_allowed in messages(role, scope, namespace, runs):
        expect(send(node, message, bearer(token), inbox), is_allowed, message)
    chunk = {"type": "log", "run_id": runs[namespace], "offset": 0}
    expect(send(node, chunk, bearer(token), "logs"), is_inside and role in REPORT, "logs")
    expect(
        send(node, {"type": "survey"}, bearer(token), "dead-letters"),
        (role, scope) == ("admin", None),
        "dead",
    )
    expect(fetch(node, f"/ping/{token}/late?namespace={namespace}"), is_inside and role == "reporter", "ping")
    for path, fields in PAGES.items():
        address = f"{path}?{urlencode(filled(fields, namespace, runs))}"
        expect(fetch(node, address, headers=browser), is_inside and role in READ, address)
    for path, fields in PREVIEWS.items():
        address = f"{path}?{urlencode(filled(fields, namespace, runs))}"
        expect(fetch(node, address, headers=browser), is_inside and role in OPERATE, address)
    for path in PAGES_OF_ALL:
        expect(fetch(node, path, headers=browser), scope is None and role in READ, path)
    for path in ("/", "/schedules", "/deadlines", "/runs", "/pools", "/windows", "/history?kind=pool"):
        page = fetch(node, path, headers=browser)
        expect(page, role in READ, path)
        assert (OTHER in page.text) == (scope is None and role in READ), path
    for path in ("/finding?code=failing_runs&fault=schedule", "/deadlines.csv", "/violations.csv"):
        expect(fetch(node, path, headers=browser), role in READ, path)
    for path in BUTTONS:
        fields = SAMPLES[path.rpartition("/")[2]][1]
        form = urlencode(filled(PLACE | JOB | fields, namespace, runs)).replace("=True", "=true")
        expect(fetch(node, path, form, browser), is_inside and role in OPERATE, path)
    for path, fields in ADMINS_BUTTONS.items():
        form = urlencode({"namespace": namespace, **fields})
        expect(fetch(node, path, form, browser), is_inside and role in ADMIN, path)
    assert (newest_change(node) != before) == (is_inside and role in OPERATE)


def test_from_elsewhere_only_the_open_routes_need_no_token(site):
    node, _, tokens = site
    elsewhere = {"host": "dueline.example"}
    for path in {*PAGES, *PREVIEWS, *PAGES_OF_ALL, *BUTTONS, *ADMINS_BUTTONS, *OTHER_ROUTES}:
        address = path.replace("{rest:path}", "no-such-token-at-all/late")
        assert (
            fetch(
                node,
                address,
                "{}" if is_post(path) else None,
                elsewhere | {"content-type": "application/json"},
            ).status
            == 401
        ), path
    assert fetch(node, "/api/openapi.json", headers=elsewhere | bearer(tokens["reporter", OWN])).status == 200


def test_no_side_door_shows_another_namespace(site):
    node, runs, tokens = site
    admin = bearer(tokens["admin", OWN])
    theirs = until(lambda: send(node, {"type": "read_log", "run_id": runs[OTHER]}).json["result"]["parts"])
    assert theirs[0]["text"] == f"output of {OTHER}"

    page = send(node, {"type": "read_log", "run_id": runs[OWN]}).json["result"]["next_page"]
    paged = {"type": "read_log", "run_id": runs[OWN], "page": page.replace(runs[OWN], runs[OTHER])}
    assert send(node, paged, admin).status in (400, 403)
    assert fetch(node, f"/log?{urlencode(paged)}", headers=admin).status in (400, 403)
    assert OTHER not in fetch(node, f"/log/download?{urlencode(paged)}", headers=admin).text

    misplaced = {"type": "why", "namespace": OWN, "schedule": f"only-{len(OTHER)}"}
    assert OTHER in send(node, misplaced).text
    assert OTHER not in send(node, misplaced, admin).text
    assert OTHER not in fetch(node, f"/why?{urlencode(misplaced)}", headers=admin).text

    after = {"cron": "0 0 1 1 *", "after": [{"schedule": "job", "namespace": OTHER}]}
    put = {"type": "put_schedule", "namespace": OWN, "schedule": "dependant", "definition": after}
    assert f"viewer in the namespace {OTHER}" in send(node, put, admin).json["error"]["message"]
    silent = send(node, {**put, **JOB, "definition": {"every": "1d", "protocol": "send"}}, admin)
    assert (silent.status, "of another namespace" in silent.text, OTHER in silent.text) == (400, True, False)
    assert "token:" in json.dumps(
        send(node, {"type": "list_history", "namespace": "*", "kind": "access"}, BEARER).json
    )
    assert send(node, {"type": "list_history", "namespace": "*", "kind": "access"}, admin).status == 403
