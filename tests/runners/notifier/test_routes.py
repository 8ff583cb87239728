"""Routes between a real RabbitMQ and HTTP servers on loopback."""

import asyncio
import contextlib

import pytest
from structlog.testing import capture_logs

from dueline.broker.amqp.session import AmqpTransport
from dueline.definitions.routes_file import read_routes_file
from dueline.runners.notifier import consumer
from dueline.runners.notifier.dispatcher import Dispatcher
from dueline.runners.notifier.routing import open_routing
from dueline.runners.notifier.state_file import StateFile
from tests.rules.paging.helpers import Node
from tests.runners.notifier.pager_servers import OpsgenieServer, PagerDutyServer
from tests.runners.notifier.test_notify import announce, announce_runs, notice
from tests.runners.notifier.webhook import Webhook
from tests.support.waiting import until

BACKLOG = [f"flood {number}" for number in range(30)]


@pytest.fixture(autouse=True)
def _small_prefetch(monkeypatch):
    monkeypatch.setattr(consumer, "_MAX_HELD", 5)
    monkeypatch.setattr(consumer, "_PREFETCH", 10)


async def notify_until(broker, folder, condition, team, others):
    """Runs `notify` with the URLs of a team, and of everyone else, until the condition holds."""
    routes = {"team": {"namespace": "team", "to": list(team)}, "default": {"to": list(others)}}
    file = read_routes_file({"targets": team | others, "routes": routes}, folder)
    dispatcher, state = Dispatcher(open_routing([], file)), StateFile(folder, "one")
    task = asyncio.create_task(consumer.AlarmConsumer(AmqpTransport(broker), dispatcher, state).run())
    try:
        await asyncio.to_thread(until, lambda: condition(dispatcher))
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.mark.parametrize("can_save", [True, False])
async def test_a_dead_target_with_more_pages_than_the_prefetch_delays_no_other_route(
    scripted, tmp_path, can_save
):
    folder = tmp_path / "state"
    if not can_save:
        folder.touch()
    announce(scripted, *(notice(each, "ODD", namespace="team") for each in BACKLOG), notice("other", "ODD"))
    with Webhook() as dead, Webhook() as mended, Webhook() as ops, capture_logs() as logs:
        dead.status_for = lambda payload: 503

        def others_have_theirs(dispatcher):
            return ops.accepted and dispatcher.count() == len(BACKLOG)

        await notify_until(scripted.url, folder, others_have_theirs, {"chat": dead.url}, {"ops": ops.url})
        assert any(each["event"] == "pages_only_in_memory" for each in logs) != can_save
        if can_save:
            targets = {"chat": mended.url}, {"ops": ops.url}
            await notify_until(scripted.url, folder, lambda dispatcher: not dispatcher.count(), *targets)
            assert mended.messages(len(BACKLOG)) == BACKLOG
        assert ops.messages(1) == ["other"]


async def test_pagers_close_after_a_restart_the_incident_that_they_opened_before_it(scripted, tmp_path):
    node = Node()
    with PagerDutyServer() as pagerduty, OpsgenieServer() as opsgenie, Webhook() as team:
        targets = {"chat": team.url}, {"pagerduty": pagerduty.url(), "opsgenie": opsgenie.url()}
        for kind, state in (("RUN_FAILED", "open"), ("RUN_RECOVERED", "closed")):

            def both_have_it(dispatcher, state=state):
                return pagerduty.states() == opsgenie.states() == [(state, 1)] and not dispatcher.count()

            announce_runs(scripted, node.notice(kind))
            await notify_until(scripted.url, tmp_path, both_have_it, *targets)
    assert team.requests == []
