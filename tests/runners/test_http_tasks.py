"""Tasks with a `url`, against a server on loopback."""

import asyncio
import base64
import email.utils
import hmac
import json
import logging
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from dueline.definitions.schedule_file import read_schedule_file
from dueline.messages.errors import Refusal
from dueline.runners.command_tasks.worker import command_worker
from dueline.runners.http_tasks import MAX_RESPONSE_BYTES, webhook_headers
from dueline.sdk.testing import run_task, run_task_async
from tests.support.command_line import dueline

SECRET = "whsec_" + base64.b64encode(b"a key of twenty-four bytes").decode()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append((self.command, self.path, self.headers, body))
        status, headers, content = self.server.response
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.response = [], (200, {}, b"done")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def task(**table):
    return command_worker(read_schedule_file({"tasks": {"job": table}}, Path("jobs.toml")), None).tasks["job"]


def test_the_signature_is_that_of_the_specifications_own_example():
    key = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    headers = webhook_headers("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}', key)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_the_start_is_posted_signed_and_only_a_retry_keeps_the_id(server, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    monkeypatch.setenv("API_TOKEN", "t0ken-of-the-api")
    job = task(
        url=f"{server.url}/run", secret="${HOOK_SECRET}", headers={"Authorization": "Bearer $API_TOKEN"}
    )
    run_id = "default/a.b@2030-01-01T00:00:00Z"
    outcome = run_task(job, run_id=run_id, input={"url": "http://127.0.0.1:1/elsewhere"})
    run_task(job, run_id=run_id, try_number=2)
    run_task(job, run_id=f"{run_id}~t1")

    assert (outcome.status, outcome.logs) == ("succeeded", "HTTP 200\ndone\n")
    assert outcome.result == {"status": 200, "body": "done", "truncated": False}
    method, path, headers, body = server.calls[0]
    assert (method, path, headers["Authorization"]) == ("POST", "/run", "Bearer t0ken-of-the-api")
    assert json.loads(body).items() >= {"type": "start", "run_id": run_id, "try_number": 1}.items()
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(b"a key of twenty-four bytes", signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    first, retry, other = (call[2]["webhook-id"] for call in server.calls)
    assert first == retry != other
    assert "." not in first


@pytest.mark.parametrize(("method", "has_body"), [("PUT", True), ("get", False)])
def test_another_method(server, method, has_body):
    run_task(task(url=server.url, method=method))
    ((sent, _, headers, body),) = server.calls
    assert (sent, bool(body), "webhook-signature" in headers) == (method.upper(), has_body, False)


@pytest.mark.parametrize(("header", "seconds"), [("120", 120), ("soon", None), ("-5", None)])
def test_any_other_status_fails_and_passes_on_retry_after(server, header, seconds):
    server.response = (429, {"Retry-After": header}, b"slow down\n")
    outcome = run_task(task(url=server.url))
    assert (outcome.status, outcome.error) == ("failed", "answered with HTTP 429: slow down")
    assert (outcome.retryable, outcome.retry_after, outcome.result["status"]) == (True, seconds, 429)


def test_retry_after_may_be_a_date(server):
    until = int(time.time()) + 3_600
    server.response = (503, {"Retry-After": email.utils.formatdate(until, usegmt=True)}, b"")
    before, outcome = time.time(), run_task(task(url=server.url))
    assert until - time.time() <= outcome.retry_after <= until - before


def test_a_redirect_is_not_followed(server):
    server.response = (307, {"Location": "/login"}, b"")
    assert run_task(task(url=server.url)).error == "answered with HTTP 307: redirects are not followed"
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("response", "body"),
    [
        ((200, {}, b"x" * 3 * MAX_RESPONSE_BYTES), "x" * MAX_RESPONSE_BYTES),
        ((200, {}, b"\xff" * 3 * MAX_RESPONSE_BYTES), "\ufffd" * MAX_RESPONSE_BYTES),
        ((200, {"Content-Length": 100}, b"broken"), "broken"),
    ],
    ids=["long", "binary", "broken off"],
)
def test_a_response_that_is_not_kept_whole_still_succeeds(server, response, body):
    server.response = response
    outcome = run_task(task(url=server.url))
    assert (outcome.status, outcome.result) == ("succeeded", {"status": 200, "body": body, "truncated": True})


def test_no_secret_reaches_a_log_an_error_or_the_result(server, monkeypatch, caplog):
    monkeypatch.setenv("PATH_TOKEN", "private/path")
    caplog.set_level(logging.DEBUG)
    url = server.url.replace("//", "//me:private-login@") + "/${PATH_TOKEN}?key=private-query"
    job = task(url=url, secret=SECRET, headers={"X-Api-Key": "private-header"})
    echo = rb"private\/path private%2Fpath private-login key=private-query private-header " + SECRET.encode()
    server.response = (500, {}, echo.ljust(MAX_RESPONSE_BYTES - 8) + b"private-header")
    shown = repr(run_task(job)) + caplog.text
    assert "answered with HTTP 500: ***" in shown
    assert "private" not in shown
    assert SECRET not in shown


def test_a_server_that_is_down_fails_the_try_without_its_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = run_task(task(url=f"http://127.0.0.1:{unused.getsockname()[1]}/private"))
    assert (outcome.status, outcome.error) == ("failed", "the call got no answer: ConnectionRefusedError")


def test_a_stop_request_closes_the_connection():
    async def scenario():
        closed, links = asyncio.Event(), []

        async def hang(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            links[0].request_stop("cancel")
            await reader.read()
            writer.close()
            closed.set()

        async with await asyncio.start_server(hang, "127.0.0.1", 0) as listener:
            call = task(url=f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}")

            async def job(context):
                links.append(context._link)
                return await call(context)

            outcome = await run_task_async(job)
            await closed.wait()
        return outcome.status

    assert asyncio.run(scenario()) == "cancelled"


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"url": "http://localhost", "command": "true"}, "url: a task has either a command or a url"),
        ({"url": "http://localhost", "cwd": "."}, "cwd: is only for a task with a command"),
        ({"command": "true", "secret": "private"}, "secret: is only for a task with a url"),
        ({"url": "localhost/private"}, "url: expected http:// or https://"),
        ({"url": ["private"]}, "url: expected text in quotes"),
        ({"url": "http://localhost/${NOT_SET}"}, "the variable NOT_SET is not set"),
        ({"url": "http://localhost", "method": "FETCH"}, 'method: "FETCH" is unknown'),
        ({"url": "http://localhost", "secret": "private words"}, "secret: expected base64"),
        ({"url": "http://localhost", "headers": "Key: private"}, "headers: expected a table"),
        ({"url": "http://localhost", "headers": {"A": "private\r\nB: b"}}, "headers: A: expected one line"),
        ({"url": "http://localhost", "headers": {"A B": "private"}}, "is not the name of a header"),
        ({"url": "http://localhost", "headers": {"Webhook-Id": "private"}}, "is set by the worker"),
    ],
)
def test_a_bad_task_is_refused_without_showing_its_values(table, problem):
    with pytest.raises(Refusal, match="task job: ") as raised:
        task(**table)
    assert problem in str(raised.value)
    assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "status", "text"),
    [("${NOT_SET}", 0, "it was not checked: the variable NOT_SET"), ("ftp://localhost", 2, "url: expected")],
)
def test_check_needs_no_secrets_and_finds_what_it_can(tmp_path, url, status, text):
    (tmp_path / "jobs.toml").write_text(f'[tasks.job]\nurl = "{url}"')
    result = dueline("check", tmp_path / "jobs.toml")
    assert (result.exit_code, text in result.output) == (status, True)


FIRST_CALL = """
import asyncio, sys
from pathlib import Path
from unittest import mock
from dueline.definitions.schedule_file import read_schedule_file
from dueline.runners.command_tasks.worker import command_worker
from dueline.sdk import Worker
from dueline.sdk.testing import run_task_async

async def call_once(worker, share_loop):
    before = set(sys.modules)
    outcome = await run_task_async(worker.tasks["job"])
    print(outcome.status, [name for name in set(sys.modules) - before if name.startswith(("anyio", "http"))])

file = read_schedule_file({"tasks": {"job": {"url": sys.argv[1]}}}, Path("jobs.toml"))
with mock.patch.object(Worker, "serve", call_once):
    asyncio.run(command_worker(file, None).serve())
"""


def test_a_worker_s_first_call_does_not_wait_for_imports(server):
    shown = subprocess.check_output([sys.executable, "-c", FIRST_CALL, server.url], text=True)
    assert shown == "succeeded []\n"
