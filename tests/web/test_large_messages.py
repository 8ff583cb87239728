"""Large bodies and replies over HTTP arrive whole, and only a bounded number are held."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from dueline.messages.errors import Refusal
from dueline.web.body_limits import LargeReplies
from tests.web.helpers import send

pytestmark = pytest.mark.xdist_group("web")


def test_more_large_requests_than_are_read_at_once_are_all_answered(node, namespace):
    def put_and_describe(number):
        job = {"namespace": namespace, "schedule": f"job-{number}"}
        put = {"type": "put_schedule", **job, "definition": {"input": "x" * 200_000}}
        _, *described = send(node, [put, *[{"type": "describe", **job}] * 3]).json
        return [len(each["result"]["definition"]["input"]) for each in described]

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(put_and_describe, range(12))) == [[200_000] * 3] * 12


def test_clients_that_do_not_read_hold_bounded_memory_and_are_given_up(monkeypatch):
    monkeypatch.setattr("dueline.web.body_limits._SECONDS_A_PART", 0.01)
    replies, body = LargeReplies(), bytes(15 * 2**20)
    unread = [replies.response(body, 200, "application/msgpack") for _ in range(4)]
    with pytest.raises(Refusal, match="send it again"):
        replies.response(body, 200, "application/msgpack")
    assert replies.response(b"{}", 200, "application/json").body == b"{}"
    asyncio.run(unread[0]({}, None, lambda _: asyncio.Event().wait()))
    assert replies.response(body, 200, "application/msgpack").status_code == 200
