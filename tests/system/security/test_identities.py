"""Tokens, sessions, single sign-on, RabbitMQ's users and pings, on two real nodes that share a store."""

import contextlib
import http.client
import json
from urllib.parse import urlencode, urlsplit

import pytest

from dueline.sdk import Client, Denied, Worker
from tests.sdk.helpers import serving
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.rabbitmq import virtual_host_of
from tests.support.waiting import until
from tests.web.helpers import TOKEN, fetch

pytestmark = pytest.mark.xdist_group("roles")

PERSON = "x-forwarded-email"
ELSEWHERE = {"host": "dueline.example"}


@pytest.fixture(scope="module")
def nodes(rabbitmq, postgres, tmp_path_factory):
    """Both have the same header for a proxy, and only the first trusts this machine to send it."""
    folder, store = tmp_path_factory.mktemp("identities"), postgres.url(postgres.create_database())
    with rabbitmq.virtual_host() as url, contextlib.ExitStack() as stack:
        started = []
        for name, proxy in (("a", "127.0.0.0/8"), ("b", "192.0.2.1")):
            flags = "--shards", "2", "--token", TOKEN, "--identity-header", PERSON, "--trusted-proxy", proxy
            node = NodeProcess(
                url, folder, *flags, store=store, name=name, environment={"DUELINE_LOG_LEVEL": "debug"}
            )
            started.append(stack.enter_context(node))
        yield started
        for node in started:
            assert (node.faults(), "dlt_" in node.log_text()) == ([], False)


@pytest.fixture
def admin(nodes, request):
    """In a namespace of the test's own."""
    with Client(server=nodes[0].http, token=TOKEN, namespace=request.node.name[5:35]) as client:
        client.namespace = request.node.name[5:35]
        yield client


def command(node, *words, token=TOKEN):
    return dueline(*words, "--server", node.http, "--token", token)


def session(node, token):
    cookie = fetch(node, "/sign-in", urlencode({"token": token})).headers["set-cookie"]
    return ELSEWHERE | {"cookie": cookie.partition(";")[0]}


def statuses(nodes, headers):
    return [fetch(node, "/schedules", headers=headers).status for node in nodes]


def test_a_token_is_printed_once_and_its_changes_carry_its_name(nodes, admin, postgres):
    one, other = nodes
    place = "-n", admin.namespace
    made = command(
        one, "token", "create", "ci", "--role", "operator", *place, "-n", "more", "--expires", "30d"
    )
    [token] = made.stdout.splitlines()
    listed = command(other, "token", "list", "--json").stdout
    [grant] = (each for each in json.loads(listed) if each["name"] == "ci")
    assert (grant["role"], set(grant["namespaces"]), token in listed) == (
        "operator",
        {admin.namespace, "more"},
        False,
    )
    assert token not in str(postgres.execute("SELECT * FROM grants", database=urlsplit(one.store).path[1:]))
    assert command(one, "token", "create", "ci", "--role", "admin").exit_code == 1

    admin.put_schedule("job", {"every": "1d"})
    admin.put_schedule("job", {"every": "2d"}, note="too often")
    assert command(other, "pause", "job", *place, "--note", "migrating", token=token).exit_code == 0
    denied = command(other, "delete", "job", *place, token=token)
    assert (
        denied.exit_code == 1 and f"needs the role admin in the namespace {admin.namespace}" in denied.stderr
    )
    with (
        Client(server=other.http, token=token) as client,
        pytest.raises(Denied, match="token:ci has operator"),
    ):
        client.pause("job")
    lines = [
        line.split("  ", 1)[1].strip() for line in command(one, "history", "job", *place).stdout.splitlines()
    ]
    assert lines[:4] == [
        "token:ci  pause job: migrating",
        'state: "active" -> "paused"',
        "DUELINE_TOKEN  put_schedule job: too often",
        'every: "1d" -> "2d"',
    ]

    cookie = session(one, token)
    assert statuses(nodes, cookie) == [200, 200]
    command(one, "token", "revoke", "ci")
    assert statuses(nodes, cookie) == [401, 401]
    assert "revoked" in command(other, "list", *place, token=token).stderr


def test_signing_out_ends_that_session_on_every_node(nodes):
    copied, another = session(nodes[0], TOKEN), session(nodes[0], TOKEN)
    assert statuses(nodes, copied) == [200, 200]
    assert fetch(nodes[1], "/sign-out", "", copied).status == 303
    assert (statuses(nodes, copied), statuses(nodes, another)) == ([401, 401], [200, 200])


def test_only_the_trusted_proxy_names_a_person(nodes, admin):
    trusting, other = nodes
    admin.put_schedule("job", {})
    ada = {PERSON: "ada@example.com"}
    assert "sso:ada@example.com has no role" in fetch(trusting, "/", headers=ada).text
    admin.grant_user("ada@example.com", "operator", namespaces=[admin.namespace], sso=True)
    form = urlencode({"namespace": admin.namespace, "schedule": "job"})
    assert fetch(other, "/actions/pause", form, ada | {"x-forwarded-for": "192.0.2.1"}).status == 401
    assert fetch(trusting, "/").status == 401
    assert fetch(trusting, "/actions/pause", form, ada | {"x-forwarded-for": "198.51.100.7"}).status == 303
    assert admin.describe("job").paused_by == "sso:ada@example.com"

    with contextlib.closing(http.client.HTTPConnection(urlsplit(trusting.http).netloc)) as connection:
        connection.putrequest("GET", "/")
        for name in ("ada@example.com", "bob@example.com"):
            connection.putheader(PERSON, name)
        connection.endheaders()
        assert connection.getresponse().status == 403


def test_enforced_over_amqp_no_work_is_lost(nodes, admin, rabbitmq):
    parts, user = urlsplit(nodes[0].url), f"team-{virtual_host_of(nodes[0].url)}"
    rabbitmq.api("PUT", "users", user, body={"password": "secret", "tags": ""})
    rabbitmq.permit(user, virtual_host_of(nodes[0].url))
    url = parts._replace(netloc=f"{user}:secret@{parts.hostname}:{parts.port}").geturl()
    worker = Worker(url, queues="enforced")
    worker.task("job")(lambda ctx: "done")

    def denials():
        return sum(node.metric("dueline_denials_total") for node in nodes)

    with Client(url, namespace=admin.namespace) as team, contextlib.ExitStack() as stack:
        team.put_schedule("job", {"queue": "enforced"})
        assert admin.describe("job").defined_by == f"user:{user}"
        with pytest.raises(Denied, match="not locked out"):
            team.enforce_roles(True)
        admin.enforce_roles(True)
        stack.callback(admin.enforce_roles, False)
        with pytest.raises(Denied, match=f"user:{user} has no role"):
            team.trigger("job")
        admin.grant_user(user, "operator", namespaces=[admin.namespace])
        run_id, before = team.trigger("job"), denials()
        stack.enter_context(serving(worker))
        until(lambda: denials() > before)
        assert admin.why(run_id=run_id).state == "queued"
        admin.grant_user(user, "reporter", namespaces=[admin.namespace])
        until(lambda: admin.why(run_id=run_id).state == "succeeded")
        assert nodes[1].get("/metrics/findings")[0] == 200
    rabbitmq.api("DELETE", "users", user)


def test_a_job_reports_with_urls_alone(nodes, admin):
    one, other = nodes
    token = admin.create_token("cron", "reporter", namespaces=[admin.namespace])
    for name in ("back/up", "fails"):
        admin.put_schedule(name, {"every": "1s", "protocol": "watch"})
    until(lambda: admin.list_runs(schedule="fails").items)

    def ended(name):
        return admin.list_runs(schedule=name, state=["succeeded", "failed"]).items[::-1]

    assert fetch(one, f"/ping/{token}/back%2Fup/start", "one\n").text == "OK"
    [started] = admin.list_runs(schedule="back/up", state="running").items
    assert fetch(other, f"/ping/{token}/back/up/log", b"two \xff\n").text == "OK"
    until(lambda: admin.list_runs(schedule="back/up").items[0].run_id != started.run_id)
    assert fetch(other, f"/ping/{token}/back/up", "three\n").text == "OK"
    assert [(run.run_id, run.state) for run in ended("back/up")] == [(started.run_id, "succeeded")]
    assert admin.read_log(run_id=started.run_id).text == "one\ntwo \ufffd\nthree\n"

    assert fetch(one, f"/ping/{token}/fails/3", "first\n" + "x" * 5_000_000 + "\nlast\n").text == "OK"
    [failed] = ended("fails")
    assert (failed.state, failed.error, failed.result["exit_code"]) == ("failed", "exited with status 3", 3)
    log = admin.read_log(run_id=failed.run_id)
    assert [part.kind for part in log.parts] == ["text", "cut", "text"]
    assert (log.text[:6], log.text[-5:]) == ("first\n", "last\n")

    for path, status in (
        ("fails/256", 400),
        ("absent", 404),
        ("", 400),
        ("fails?namespace=other", 403),
        ("fails/log", 409),
    ):
        answer = fetch(one, f"/ping/{token}/{path}")
        assert (answer.status, token in answer.text) == (status, False), path
    assert fetch(one, f"/ping/{TOKEN}/fails").status == 403
    assert len(ended("fails")) == 1
