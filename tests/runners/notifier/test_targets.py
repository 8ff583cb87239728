"""Pages sent to webhooks and through Apprise."""

import sys

import pytest

from dueline.messages.errors import Refusal
from dueline.runners.notifier.routing import open_routing
from dueline.runners.notifier.targets import open_target
from dueline.runners.outside_http import Undelivered
from tests.runners.notifier.pages import page
from tests.runners.notifier.webhook import Webhook


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


def send(url, sent):
    open_target(url, "name", "label").send(sent)


def test_a_webhook_gets_the_notice_with_its_incident(hook):
    send(hook.url, page("a", "remind", "again"))
    added = {
        "title": "title",
        "body": "again",
        "severity": "failure",
        "action": "remind",
        "incident_key": "a",
    }
    assert hook.accepted == [{"type": "RUN_FAILED", "message": "again", **added}]


def test_users_text_is_neither_html_nor_a_mention(hook):
    send(f"json://{hook.address}?format=html", page(body="<b>x</b> <!channel> @everyone"))
    [message] = hook.messages(1)
    assert "&lt;b&gt;x" in message
    assert ("!channel" in message, "@everyone" in message) == (False, False)


def test_a_page_that_is_too_long_for_a_service_arrives_cut(hook):
    hook.status_for = lambda payload: 200 if len(payload["message"]) <= 32_768 else 400
    send(f"json://{hook.address}", page(body="cause " + "x" * 40_000))
    assert hook.messages(1)[0].startswith("cause x")


def test_a_redirect_is_not_a_delivery(hook):
    hook.status_for = lambda payload: 302
    with pytest.raises(Undelivered, match="302"):
        send(hook.url, page())


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("86400", 600), ("soon", 0), ("-1", 0)])
def test_a_target_can_ask_for_a_pause(hook, header, seconds):
    hook.status_for, hook.headers = lambda payload: 429, {"Retry-After": header}
    with pytest.raises(Undelivered) as raised:
        send(hook.url, page())
    assert raised.value.wait_seconds == seconds


def test_a_webhook_goes_through_its_schemes_proxy_unless_it_is_exempt(hook, monkeypatch):
    with Webhook() as proxy, Webhook() as unused:
        monkeypatch.setenv("all_proxy", f"socks5://{unused.address}")
        for http_proxy, no_proxy in ((proxy.address, ""), (proxy.address, "127.0.0.1"), ("", "")):
            monkeypatch.setenv("http_proxy", http_proxy)
            monkeypatch.setenv("no_proxy", no_proxy)
            send(hook.url, page())
    assert [path for path, _ in proxy.requests + hook.requests] == [hook.url, "/hook", "/hook"]


def test_without_apprise_it_names_the_extra(hook, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(Refusal, match=r"^notify needs Apprise.*dueline\[notify\]'$"):
        open_routing([hook.url, f"{hook.url}2"])
