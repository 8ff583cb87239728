"""Each target's pages, whatever the other targets do."""

import asyncio
import contextlib
import threading

import pytest
from structlog.testing import capture_logs

from dueline.rules.paging.routes import Route
from dueline.runners.notifier import target_sender
from dueline.runners.notifier.dispatcher import Dispatcher
from dueline.runners.notifier.routing import Routing, open_routing
from dueline.runners.notifier.targets import Target
from dueline.runners.outside_http import Undelivered
from tests.runners.notifier.pages import page
from tests.runners.notifier.webhook import Webhook


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(target_sender, "_LONGEST_PAUSE_SECONDS", 0.001)


class Receiver:
    def __init__(self, status_for=lambda page: 200):
        self.status_for, self.got, self.refused = status_for, [], []

    def __call__(self, page):
        if (status := self.status_for(page)) != 200:
            self.refused.append(page.body)
            raise Undelivered("refused", status)
        self.got.append(page.body)


def dispatcher_for(**receivers):
    """The first is the default route's target, and one named `pager` keeps incidents."""
    targets = {name: Target(name, send, name == "pager") for name, send in receivers.items()}
    return Dispatcher(Routing(targets, [Route(name="default", targets=(next(iter(targets)),))]))


@contextlib.asynccontextmanager
async def running(dispatcher):
    async def until(condition):
        while not condition():
            assert not task.done()
            await asyncio.sleep(0.002)

    task = asyncio.create_task(dispatcher.run(lambda: None))
    try:
        yield until
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_dead_target_with_any_backlog_holds_up_no_other_and_keeps_it_through_a_restart():
    dead, well = Receiver(lambda page: 503), Receiver()
    before = dispatcher_for(dead=dead, well=well)
    waiting = [page(f"s{number}", action) for number in range(1_500) for action in ("open", "close")]
    async with running(before) as until:
        before.restore(("dead", each) for each in waiting)
        await until(lambda: len(dead.refused) > 3)
        before.add("well", page("b"))
        await until(lambda: before.count() == len(waiting))
    assert (well.got, before.pending()) == (["open b"], [("dead", each) for each in waiting])

    mended = Receiver()
    after = dispatcher_for(dead=mended, well=well)
    after.restore(before.pending())
    with capture_logs():
        async with running(after) as until:
            await until(lambda: not after.count())
    assert (mended.got, well.got) == ([each.body for each in waiting], ["open b"])


async def test_more_hanging_targets_than_any_pool_has_threads_hold_up_no_other():
    released, hanging = threading.Event(), []
    with Webhook() as slow, Webhook() as well:
        slow.status_for = lambda payload: hanging.append(1) or (released.wait(60) and 200)
        urls = [f"json://{slow.address}/{number}?rto=60" for number in range(34)]
        dispatcher = Dispatcher(open_routing([*urls, f"json://{well.address}"]))
        *others, last = dispatcher.choose("default", {}, "run.failed")
        async with running(dispatcher) as until:
            try:
                dispatcher.restore((name, page()) for name in others)
                await until(lambda: len(hanging) == len(urls))
                dispatcher.add(last, page())
                await until(lambda: well.accepted)
                assert slow.accepted == []
            finally:
                released.set()
            await until(lambda: not dispatcher.count())


async def test_a_page_that_keeps_failing_lets_other_incidents_pass_but_not_its_own_all_clear():
    chat = Receiver(lambda page: 500 if page.body == "open a" else 200)
    dispatcher = dispatcher_for(chat=chat)
    dispatcher.restore(
        ("chat", each) for each in (page("a"), page("a", "close"), page("a", body="anew"), page("b"))
    )
    async with running(dispatcher) as until:
        await until(lambda: len(chat.refused) > 9)
        assert chat.got == ["open b"]
        chat.status_for = lambda page: 200
        await until(lambda: not dispatcher.count())
    assert chat.got == ["open b", "open a", "close a", "anew"]


async def test_a_page_refused_for_its_content_does_not_silence_its_schedule_for_good():
    chat = Receiver(lambda page: 400 if page.body == "open a" else 200)
    dispatcher = dispatcher_for(chat=chat)
    dispatcher.restore([("chat", page("a")), ("chat", page("a", "close"))])
    with capture_logs() as logs:
        async with running(dispatcher) as until:
            await until(lambda: len(chat.refused) > 5)
            assert chat.got == []
            dispatcher.add("chat", page("a", body="anew"))
            await until(lambda: not dispatcher.count())
    assert chat.got == ["close a", "anew"]
    assert [(each["event"], each["body"]) for each in logs if each["log_level"] == "error"] == [
        ("alarm_superseded", "open a")
    ]


async def test_no_log_quotes_an_unexpected_error():
    def send(page):
        raise ValueError("https://s3cret")

    dispatcher = dispatcher_for(chat=send)
    dispatcher.add("chat", page())
    with capture_logs() as logs:
        async with running(dispatcher) as until:
            await until(lambda: logs)
    assert (logs[0]["cause"], dispatcher.count()) == ("ValueError", 1)


def test_waiting_reminders_become_the_newest_but_other_news_stays():
    dispatcher = dispatcher_for(chat=Receiver())
    reminders = [page("a", "remind", f"hour {hour}", sources=(str(hour),)) for hour in (1, 2, 3)]
    for each in (page("a"), *reminders, page("a", "remind", "paused", kind="SCHEDULE_PAUSED")):
        dispatcher.add("chat", each)
    assert [(each.body, each.sources) for _, each in dispatcher.pending()] == [
        ("open a", ()),
        ("hour 3", ("1", "2", "3")),
        ("paused", ()),
    ]


def test_only_a_pager_gets_a_quiet_close():
    dispatcher = dispatcher_for(chat=Receiver(), pager=Receiver())
    dispatcher.restore((name, page(action="close", is_quiet=True)) for name in ("chat", "pager"))
    assert [name for name, _ in dispatcher.pending()] == ["pager"]


def test_the_pages_of_a_removed_target_go_to_the_default_route_once():
    dispatcher = dispatcher_for(ops=Receiver(), other=Receiver())
    with capture_logs() as logs:
        dispatcher.restore([("ops", page("a")), ("old", page("a")), ("old", page("b"))])
    assert dispatcher.pending() == [("ops", page("a")), ("ops", page("b"))]
    assert [(each["event"], each["target"]) for each in logs] == [("target_gone", "old")]


def test_a_plain_url_keeps_its_name_wherever_it_stands_and_the_name_is_no_secret():
    first, second = "http://127.0.0.1/s3cret", "http://127.0.0.1/other"
    names = list(open_routing([first, second, first]).targets)
    assert list(open_routing([second, first]).targets) == names[::-1]
    assert "s3cret" not in names[0]
