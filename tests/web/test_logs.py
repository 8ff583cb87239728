"""Logs through a real node: in by AMQP and HTTP, and out by the command line, the SDK and the pages."""

import json
from urllib.parse import urlencode

import pytest

from dueline.sdk import Client
from tests.cli.helpers import finish, started
from tests.sdk.helpers import plain_channel
from tests.support.command_line import dueline
from tests.support.waiting import until
from tests.web.helpers import fetch, send

pytestmark = pytest.mark.xdist_group("web")

HOSTILE = "\x1b]0;owned\x07\x1b[31m<script>alert(1)</script>\x1b[0m\r\n"
SHOWN = "\\x1b]0;owned\\x07<script>alert(1)</script>\n"


@pytest.fixture
def run_id(client, namespace):
    client.put_schedule("job", {"queue": namespace})
    return client.trigger("job")


def chunk(run_id, offset, text, **fields):
    return {"type": "log", "run_id": run_id, "offset": offset, "text": text, **fields}


def test_a_follower_prints_harmless_text_as_it_comes_and_exits_with_the_run(node, run_id, namespace):
    online = ("--broker", node.url, "--namespace", namespace)
    assert "has no output so far" in dueline("logs", "job", *online).stderr
    with started("logs", run_id, "--follow", *online) as follower, plain_channel(node.url) as channel:
        channel.basic_publish("dueline.logs", "", json.dumps(chunk(run_id, 0, HOSTILE)))
        assert follower.stdout.readline() == SHOWN
        assert send(node, [chunk(run_id, len(HOSTILE), "bye", end=True)], inbox="logs").json["ok"]
        send(node, {"type": "completed", "run_id": run_id, "status": "failed"}, inbox="events")
        assert finish(follower) == (0, "bye\n", "")

    raw = dueline("logs", "job", "--raw", "--server", node.http, "--namespace", namespace)
    assert (raw.stdout_bytes.decode(), raw.stderr) == (HOSTILE + "bye", f"{run_id}, try 1\n")
    assert f"dueline logs '{run_id}'" in dueline("why", run_id, *online).stdout
    assert dueline("logs", run_id, "--try", 2, *online).exit_code == 2
    page = fetch(node, "/why?" + urlencode({"run_id": run_id})).text
    assert "\\x1b]0;owned\\x07&lt;script&gt;alert(1)&lt;/script&gt;\n</span><span>bye</span></pre>" in page


def test_a_long_log_is_paged_and_its_run_s_page_shows_whole_last_lines(node, run_id):
    lines = [f"line {number:05} {'x' * 188}\n" for number in range(3_000)]
    chunks = [chunk(run_id, 200 * n, "".join(lines[n : n + 1_000])) for n in (2_000, 0, 1_000)]
    assert send(node, chunks, inbox="logs").status == 200
    with Client(server=node.http) as client:
        until(lambda: client.read_log(run_id=run_id).parts)
        first, second = client.iter_log(run_id=run_id)
    assert first.text + second.text == "".join(lines)

    end = fetch(node, "/why?" + urlencode({"run_id": run_id})).text
    assert f'"log"><span>{"</span><span>".join(lines[-163:])}</span></pre>' in end and "Whole log" in end
    assert "Later lines" in fetch(node, "/log?" + urlencode({"run_id": run_id, "try_number": 1})).text
    assert lines[-1] in fetch(node, "/log?" + urlencode({"run_id": run_id, "page": first.next_page})).text
    assert fetch(node, "/log?" + urlencode({"run_id": run_id, "try_number": "x"})).status == 400


def test_sending_over_http_needs_the_token_and_names_the_chunk_at_fault(node, run_id):
    assert send(node, chunk(run_id, 0, "x"), headers={}, inbox="logs").status == 401
    refused = send(node, [chunk(run_id, 0, "x"), {"type": "log", "run_id": run_id}], inbox="logs")
    assert (refused.status, refused.json["error"]["message"]) == (400, "chunk 2: offset: is missing")
    assert send(node, chunk(run_id, 0, "x" * 300_000), inbox="logs").status == 413
