"""An operator's work in Chromium, over TLS, against a node on PostgreSQL and a real worker."""

import re

import pytest
from playwright.sync_api import expect

from dueline.sdk import Client
from tests.sdk.helpers import run_in_state
from tests.support.waiting import until
from tests.web.helpers import TOKEN
from tests.web.in_browser.browser import button, check_looks, refresh, visiting

pytestmark = pytest.mark.xdist_group("web")

# These have past times to backfill, and none that could come during a test.
HOURLY = {"cron": "0 * * * *", "end": "2025-01-01", "task": "talk"}
NIGHTLY = {"cron": "0 2 * * *", "timezone": "Europe/Berlin", "end": "2025-01-01", "task": "talk"}


@pytest.fixture
def client(site, namespace):
    with Client(site.broker_url, namespace=namespace) as client:
        yield client


@pytest.fixture
def page(browser, site):
    with visiting(browser, site) as page:
        page.clock.install()
        yield page


def open_job(page, namespace):
    assert page.goto(f"/schedule?namespace={namespace}&schedule=job").status == 200


def press(page, name, then):
    button(page, name).click()
    button(page, then).click()


def count_runs(client, state):
    return len(client.list_runs(state=state, limit=1_000).items)


def test_a_backfill_shows_its_progress_and_can_be_cancelled_until_its_last_run(page, site, client, namespace):
    client.put_schedule("job", HOURLY)
    open_job(page, namespace)
    button(page, "Backfill").click()
    page.get_by_label("From", exact=True).fill("2024-03-01T00:00")
    page.get_by_label("To", exact=True).fill("2024-03-01T23:59:59")
    button(page, "Count them").click()
    expect(page.get_by_text("24 runs would start.")).to_be_visible()
    button(page, "Start the backfill").click()
    progress = page.locator(".banner", has_text="Backfilling")
    expect(progress).to_contain_text("0 of 24 done")

    site.end_runs(namespace, 3)
    until(lambda: count_runs(client, "succeeded") == 3 and count_runs(client, "running"))
    refresh(page)
    expect(progress).to_contain_text(re.compile(r"3 of 24 done\.\s+3 succeeded, 1 sent, 20 to come"))
    check_looks(page, "backfilling")
    press(page, "Cancel the backfill", "Cancel it")
    until(lambda: count_runs(client, "cancelled") == 21)
    refresh(page)
    expect(page.locator("#outcome")).to_have_text("The backfill has ended: 21 cancelled, 3 succeeded.")
    expect(progress).to_have_count(0)

    # The one that had begun is not among them.
    page.get_by_role("link", name="Not run").click()
    expect(page.locator(".timeline tbody tr").last).to_contain_text("04:00:00")
    expect(page.get_by_role("link", name="Older")).to_have_count(0)

    page.goto(f"/why?namespace={namespace}&schedule=job&time=2024-03-01T01:00:00Z")
    expect(page.locator("h1")).to_contain_text("succeeded", ignore_case=True)
    expect(page.locator("main")).not_to_contain_text("has no run")

    span = "from=2024-03-01T00:00&to=2024-03-01T23:00&only=unsuccessful"
    page.goto(f"/backfill?namespace={namespace}&schedule=job&{span}")
    expect(page.get_by_text("21 runs would start.")).to_be_visible()


def test_a_backfill_warns_that_regular_runs_will_skip_and_offers_to_run_beside_them(
    page, site, client, namespace
):
    client.put_schedule("job", {"at": ["2024-01-01", "2024-01-02", "2099-01-01"], "task": "talk"})
    page.goto(f"/backfill?namespace={namespace}&schedule=job&from=2024-01-01&to=2024-12-31")
    expect(page.locator("form .banner")).to_contain_text("will be skipped")
    check_looks(page, "backfill-preview")
    page.get_by_label("Many at once").check()
    button(page, "Start the backfill").click()
    until(lambda: count_runs(client, "running") == 2)
    site.end_runs(namespace, 2)


def test_buttons_tell_what_really_happened(page, site, client, namespace):
    client.put_schedule("job", NIGHTLY)
    first = client.trigger("job")
    run_in_state(client, first, "running")
    open_job(page, namespace)
    press(page, "Trigger", "Trigger now")
    expect(page.locator("#outcome.warn")).to_contain_text("Nothing ran. The triggered run was skipped")

    for _ in range(20):
        run_in_state(client, client.trigger("job"), "skipped")
    page.reload()
    expect(page.locator("#outcome")).to_have_count(0)
    page.get_by_role("link", name="1 running").click()
    button(page, "Cancel this run").click()
    page.get_by_label("Live").evaluate("(box) => { box.checked = false; }")
    site.end_runs(namespace)
    run_in_state(client, first, "succeeded")
    button(page, "Cancel it").click()
    expect(page.locator("#outcome.warn")).to_contain_text("Nothing was stopped: the run succeeded first.")


def test_a_wrong_input_is_marked_and_kept(page, client, namespace):
    client.put_schedule("job", NIGHTLY)
    open_job(page, namespace)
    button(page, "Trigger").click()
    field = page.get_by_label("Input, as JSON")
    for text in ("NaN", '{"a": Infinity}', "1e999", "\n</textarea>{'a': 1}", "[" * 40 + "]" * 40):
        field.fill(text)
        with page.expect_navigation():
            button(page, "Trigger now").click()
        expect(field).to_have_value(text)
        expect(field).to_have_accessible_description(re.compile("^input: "))
        expect(field).to_be_focused()
    check_looks(page, "wrong-input")
    assert client.list_runs().items == []


def test_a_pause_has_a_row_and_a_deleted_schedule_its_history(page, site, client, namespace):
    client.put_schedule("job", {"every": "1s", "task": "talk"})
    site.end_runs(namespace, 1_000)
    until(lambda: count_runs(client, "succeeded"))
    open_job(page, namespace)
    button(page, "Pause").click()
    page.get_by_role("dialog").get_by_label("Note").fill("moving <b>disks</b>")
    button(page, "Pause now").click()
    page.get_by_role("link", name="Not run").click()
    span = page.locator("tr.inactive", has_text="Paused")
    expect(span).to_contain_text("so far")
    client.resume("job", note="moved")
    refresh(page)
    expect(span).to_contain_text(
        re.compile(r"By DUELINE_TOKEN:\s+moving <b>disks</b>\.\s+Ended .* by user:\w+: moved")
    )

    client.delete_schedule("job")
    refresh(page)
    expect(page.locator("h1")).to_contain_text("Deleted")
    expect(button(page, "Trigger")).to_have_count(0)
    open_job(page, namespace)
    check_looks(page, "deleted")
    page.locator(".timeline tr", has_text="Succeeded").first.get_by_role("link").click()
    page.get_by_role("link", name=f"{namespace}/job", exact=True).click()
    expect(page.get_by_text("This is its history.")).to_be_visible()


def test_the_overview_tells_what_is_broken_from_what_is_over(browser, site, client, namespace):
    names = [f"night-{number}" for number in range(8)]
    client.put_schedules(dict.fromkeys(names, NIGHTLY | {"end": "2099-01-01"}))
    site.end_runs(namespace, len(names), "disk full")
    for name in names:
        run_in_state(client, client.trigger(name), "failed")
    client.put_schedule("job", HOURLY)
    client.backfill("job", "2024-03-01T00:00:00Z", "2024-03-01T11:00:00Z")
    until(lambda: count_runs(client, "running") and count_runs(client, "deferred") == 11)
    token = client.create_token(namespace, "viewer", namespaces=[namespace])

    with visiting(browser, site, "phone", signed_in=False) as page:
        page.clock.install()
        page.goto(f"/sign-in#{token}", wait_until="commit")
        broken, over = page.locator("#broken"), page.locator("#over")
        expect(broken).to_contain_text("disk full")
        expect(broken).to_contain_text("Since")
        expect(page.locator("h1")).to_contain_text("attention", use_inner_text=True)
        expect(page.get_by_text("1 running, 11 waiting")).to_be_visible()
        expect(page.locator("#open-runs tbody tr")).to_have_count(8)
        check_looks(page, "broken-phone")
        page.get_by_role("link", name="and 4 more runs").click()
        expect(page.locator("#open-runs tbody tr")).to_have_count(12)
        check_looks(page, "under-way-phone")
        page.go_back()
        broken.get_by_role("link", name="and 3 more schedules").click()
        expect(page.locator("#finding li a.name")).to_have_count(8)

        site.end_runs(namespace, 12 + len(names))
        for name in names:
            run_in_state(client, client.trigger(name), "succeeded")
        page.goto("/")
        expect(over).to_contain_text("It ended")
        expect(broken).to_have_count(0)
        expect(page.get_by_text("All is well")).to_be_visible()
        check_looks(page, "over-phone")


def test_a_press_after_signing_out_elsewhere_does_nothing_and_leads_back(page, site, client, namespace):
    client.put_schedule("job", NIGHTLY)
    open_job(page, namespace)
    button(page, "Pause").click()
    page.get_by_label("Live").evaluate("(box) => { box.checked = false; }")
    page.context.request.post("/sign-out")
    button(page, "Pause now").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    page.get_by_label("Token").fill(TOKEN)
    button(page, "Sign in").click()
    expect(page).to_have_url(f"{site.http}/schedule?namespace={namespace}&schedule=job")
    assert not client.describe("job").paused
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]


def test_a_trigger_that_is_repeated_while_the_broker_is_frozen_makes_one_run(page, site, client, namespace):
    client.put_schedule("job", NIGHTLY | {"overlap": "allow_all"})
    site.end_runs(namespace, 2)
    open_job(page, namespace)
    with site.broker_frozen():
        press(page, "Trigger", "Trigger now")
        expect(page.locator("h1")).to_have_text("The outcome is unknown")
        check_looks(page, "unknown")
        page.go_back()
        page.reload()
        press(page, "Trigger", "Trigger now")
        expect(page.locator("h1")).to_have_text("The outcome is unknown")
        with page.context.new_page() as other_tab:
            open_job(other_tab, namespace)
            press(other_tab, "Trigger", "Trigger now")
            expect(other_tab.locator("h1")).to_have_text("The outcome is unknown")
        page.goto("/")
        expect(page.locator("h1")).to_have_text("Health is not known", use_inner_text=True)
    site.node.await_ready()
    open_job(page, namespace)
    press(page, "Trigger", "Trigger now")
    expect(page.locator("#outcome")).to_contain_text("The triggered run")
    assert len(client.list_runs().items) == 1

    press(page, "Trigger", "Trigger now")
    until(lambda: count_runs(client, "succeeded") == 2)
