"""A scrape asks for a node's readiness on another thread, while the node's loop goes on."""

from types import SimpleNamespace
from unittest import mock

import pytest

from dueline.actors.metrics import Metrics
from dueline.actors.runtime import supervisor
from dueline.node import broker_watch, lease_loop


def a_supervisor(_):
    return supervisor.Supervisor("invoker", mock.Mock(), mock.Mock(), Metrics(), mock.Mock())


def a_broker_watch(_):
    return broker_watch.BrokerWatch(mock.Mock(), "store")


def a_lease_loop(monkeypatch):
    monkeypatch.setattr(lease_loop, "_StoreThread", mock.Mock())
    return lease_loop.LeaseLoop(mock.MagicMock(), "node", 10, 1)


@pytest.mark.parametrize(
    ("module", "make", "field", "ask"),
    [
        (supervisor, a_supervisor, "_turn_began", lambda part: part.recent_failure),
        (broker_watch, a_broker_watch, "_asked_time", lambda part: part.trouble()),
        (lease_loop, a_lease_loop, "_asked_time", lambda part: part.trouble()),
    ],
)
def test_a_wait_that_ends_in_the_middle_of_a_scrape_does_not_fail_it(monkeypatch, module, make, field, ask):
    part = make(monkeypatch)
    setattr(part, field, 1_000.0)

    def end_the_wait():
        setattr(part, field, None)
        return 1_000.001

    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=end_the_wait))
    assert ask(part) is None
