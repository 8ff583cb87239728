"""An idle worker lets the claims of one instant share a list, and holds no other claim back."""

from types import SimpleNamespace
from unittest import mock

import pytest

from dueline.sdk.worker import slots


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(slots, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def claim(worker, **start):
    worker.claim(mock.Mock(start=SimpleNamespace(**{"manual": False, "step_name": None, **start})))


def test_the_first_claim_of_an_instant_waits_a_moment_which_later_ones_do_not_extend(clock):
    worker = slots.Slots(10, 0, None)
    claim(worker)
    assert worker.gather_seconds(1) == pytest.approx(0.001)
    clock.now += 0.001
    claim(worker)
    assert worker.gather_seconds(2) <= 0


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(("count", "start"), [(10, {"manual": True}), (10, {"step_name": "load"}), (1, {})])
def test_a_trigger_a_step_and_the_last_free_slot_are_claimed_at_once(count, start):
    worker = slots.Slots(count, 0, None)
    claim(worker, **start)
    assert worker.gather_seconds(1) <= 0
