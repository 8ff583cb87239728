"""A page either keeps current, or says in view that it has stopped and how old it is."""

import signal

import pytest
from playwright.sync_api import expect

from tests.web.helpers import TOKEN
from tests.web.in_browser.browser import button, check_looks, refresh, visiting

pytestmark = pytest.mark.xdist_group("web")


def test_typing_and_opening_do_not_stop_it_and_selecting_says_so(page, client, namespace):
    client.put_schedule("job", {"at": "2099-01-01"})
    page.clock.install()
    page.goto(f"/schedule?namespace={namespace}&schedule=job")
    box = page.get_by_label("What became of")
    box.fill("02:")
    client.pause("job")
    refresh(page)
    expect(page.locator("h1")).to_contain_text("Paused")
    expect(box).to_have_value("02:")
    expect(box).to_be_focused()

    page.locator(".spec").select_text()
    client.resume("job")
    refresh(page)
    expect(page.locator("#stale")).to_contain_text("Live has stopped while text is selected.")
    page.evaluate("() => getSelection().empty()")
    refresh(page)
    expect(page.locator("h1")).to_contain_text("Active")
    expect(page.locator("#stale")).to_be_hidden()

    page.goto("/deadlines?schedule=database-backup")
    page.get_by_text("As a table").click()
    page.locator("#period").evaluate("(line) => { line.textContent = 'out of date'; }")
    refresh(page)
    expect(page.locator("#period")).to_contain_text("calendar")
    expect(page.locator("details table")).to_be_visible()


def test_a_frozen_node_is_noticed_in_view_on_a_phone(browser, node):
    with visiting(browser, node, "phone") as page:
        page.clock.install()
        page.goto("/")
        page.evaluate("() => scrollTo(0, document.body.scrollHeight)")
        notice = page.locator("#stale")
        node.send_signal(signal.SIGSTOP)
        try:
            page.clock.pause_at(page.evaluate("() => Date.now() / 1000") + 9)
            expect(notice).to_contain_text("The node has not answered yet. What you see is")
            expect(notice).to_be_in_viewport(ratio=1)
            expect(page.locator("h1")).to_have_text("Health is not known", use_inner_text=True)
            page.clock.fast_forward(180_000)
            expect(notice).to_contain_text("3 min old")
            check_looks(page, "frozen-phone")
        finally:
            node.send_signal(signal.SIGCONT)
        page.clock.resume()
        expect(notice).to_be_hidden()


@pytest.mark.parametrize("headers", [{}, {"x-forwarded-for": "192.0.2.1"}], ids=["loopback", "proxied"])
def test_the_end_of_a_session_asks_to_sign_in(page, node, headers):
    page.set_extra_http_headers(headers)
    page.clock.install()
    page.goto("/schedules?q=load")
    page.context.request.post("/sign-out")
    refresh(page)
    expect(page.locator(".banner:visible")).to_contain_text("Your session has ended")
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Token").fill(TOKEN)
    button(page, "Sign in").click()
    expect(page).to_have_url(f"{node.http}/schedules?q=load")


def test_a_right_link_signs_in_after_a_wrong_one(browser, node):
    with visiting(browser, node, signed_in=False) as page:
        page.goto("/sign-in#not-the-token-at-all", wait_until="commit")
        expect(page.get_by_role("alert")).to_be_visible()
        page.wait_for_load_state()
        page.evaluate("(token) => { location.hash = token; }", TOKEN)
        expect(button(page, "Sign out")).to_be_visible()
        assert page.url == f"{node.http}/"
