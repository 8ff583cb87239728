"""The dashboard of a real node, in Chromium. DUELINE_TEST_SCREENSHOTS names a folder for pictures of it."""

import os
import re
from pathlib import Path

import msgpack
import pytest
from playwright.sync_api import expect

from tests.support.plain_client import PlainClient
from tests.support.waiting import until
from tests.web.helpers import TOKEN, send
from tests.web.in_browser.browser import (
    HOSTILE,
    LEAST_CONTRAST,
    LOOKS,
    button,
    fits_its_width,
    tab_to,
    visiting,
)

pytestmark = pytest.mark.xdist_group("web")

LOAD = "/schedule?schedule=warehouse-load"


@pytest.mark.parametrize("look", LOOKS)
def test_every_page_fits_and_is_legible(browser, node, look):
    missed = send(node, {"type": "list_runs", "schedule": "warehouse-load", "state": "missed"}).json
    why = f"/why?schedule=warehouse-load&time={missed['result']['items'][0]['nominal_time']}"
    paths = {"overview": "/", "schedule": LOAD, "why": why}
    paths |= {name: f"/{name}" for name in ("schedules", "deadlines", "shards")}
    with visiting(browser, node, look) as page:
        for name, path in paths.items():
            assert page.goto(path).status == 200
            assert fits_its_width(page), name
            assert page.evaluate(LEAST_CONTRAST) >= 4.5, name
            if folder := os.environ.get("DUELINE_TEST_SCREENSHOTS"):
                page.screenshot(path=Path(folder) / f"{name}-{look}.png", full_page=look == "phone")
        red = int(
            re.search(r"\d+", page.evaluate("() => getComputedStyle(document.body).backgroundColor"))[0]
        )
        assert (red < 60) == (look == "dark")


def test_the_overview_leads_from_a_finding_to_its_run(page):
    page.goto("/")
    expect(page.get_by_role("region", name="What is next")).to_contain_text("Every hour on the hour")
    expect(page.get_by_text("4 of 4", exact=True)).to_be_visible()
    page.locator(".finding li", has_text="resize-images").get_by_text("Why?").first.click()
    expect(page.locator("h1")).to_contain_text("Queued")


def test_the_timeline_draws_runs_waits_misses_and_deadlines_to_scale(page):
    page.goto(LOAD)
    expect(page.locator(".spec")).to_have_text("Every hour on the hour (Europe/Berlin)")
    rows = page.locator(".timeline tbody tr")
    long, late = rows.filter(has_text="1 h 37 min"), rows.filter(has_text=re.compile(r"14 min\s+35 min"))
    bar, flag = long.locator(".ran").bounding_box(), long.locator(".flag.breached").bounding_box()
    assert (flag["x"] - bar["x"]) / bar["width"] == pytest.approx(55 / 97, abs=0.02)
    assert (late.locator(".ran").bounding_box()["x"] - bar["x"]) / bar["width"] == pytest.approx(
        14 / 97, abs=0.02
    )
    expect(late.locator(".lane")).to_have_accessible_name(
        "Waited 14 min, ran 35 min. Start deadline breached. End deadline met"
    )

    page.get_by_role("link", name="Not run").click()
    expect(rows).to_have_count(1)
    expect(rows.locator(".drop.bad")).to_be_visible()
    rows.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("Missed")
    expect(page.get_by_role("region", name="Where the time went")).to_contain_text("Overlap wait")
    page.get_by_role("link", name="Previous due time").click()
    expect(page.locator("pre")).to_contain_text("48211")


def test_compliance_agrees_with_the_report(page, node):
    [group] = send(node, {"type": "sla_report", "schedule": "database-backup"}).json["result"]["groups"]
    page.goto("/deadlines?namespace=default&schedule=database-backup&days=90")
    figures = f"{group['compliance']:g}% met {group['breached']} of {group['due']} breached"
    expect(page.locator("#compliance")).to_have_text(figures)
    expect(page.locator(".chart circle")).to_have_count(group["due"])
    expect(page.locator(".chart rect")).to_have_count(group["breached"])
    violations = page.get_by_role("region", name="Violations", exact=True)
    expect(violations.locator("tbody tr")).to_have_count(group["breached"])


def test_search_and_paging(page, client, namespace):
    client.put_schedules({f"Tenant-{n:02}": {"labels": {"tier": str(n % 2)}} for n in range(60)})
    page.goto(f"/schedules?namespace={namespace.upper()}")
    names = page.locator("tbody bdi")
    expect(names).to_have_count(50)
    expect(page.get_by_label("Namespace")).to_have_value(namespace)
    expect(page.get_by_role("link", name="tier=1")).to_have_count(25)
    page.get_by_role("link", name="Next page").click()
    expect(names).to_have_text([f"Tenant-{n}" for n in range(50, 60)])
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("tenant -1 tier=1\n")
    expect(names).to_have_text([f"Tenant-{n}" for n in range(11, 20, 2)])
    page.get_by_role("link", name="Paused 0").click()
    expect(page.get_by_text("No schedule matches")).to_be_visible()


def test_signing_in_pausing_and_resuming_by_keyboard_alone(browser, node, client, namespace):
    client.put_schedule("job", {"at": "2099-01-01"})

    def press(text, then):
        page.wait_for_load_state()
        tab_to(page, text)
        page.keyboard.press("Enter")
        expect(then).to_be_focused()

    with visiting(browser, node, signed_in=False) as page:
        page.goto(f"/schedule?namespace={namespace}&schedule=job")
        expect(button(page, "Pause")).to_have_count(0)
        press("Sign in to pause, trigger or backfill", page.get_by_label("Token"))
        page.keyboard.type(f"{TOKEN}\n")
        expect(button(page, "Pause")).to_be_visible()
        press("Pause", page.get_by_label("Note"))
        page.keyboard.type("migrating\n")
        expect(page.get_by_text("Paused: migrating")).to_be_visible()
        assert client.describe("job").note == "migrating"
        press("Resume", page.get_by_label("Note"))
        page.keyboard.press("Enter")
        expect(page.get_by_text("Resumed.")).to_be_visible()
        assert not client.describe("job").paused
        button(page, "Sign out").click()
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()


def test_devs_link_signs_in_and_leaves_no_token_in_the_address(browser, node):
    with visiting(browser, node, signed_in=False) as page:
        page.goto(f"/sign-in#{TOKEN}", wait_until="commit")
        expect(button(page, "Sign out")).to_be_visible()
        assert page.url == f"{node.http}/"


def test_trigger_cancel_and_backfill(page, node, client, namespace):
    daily = {"cron": "0 9 * * *", "timezone": "Asia/Tokyo", "queue": namespace, "paused": True}
    client.put_schedule("job", daily)
    page.goto(f"/schedule?namespace={namespace}&schedule=job")

    def trigger(text):
        button(page, "Trigger").click()
        page.get_by_label("Input, as JSON").fill(text)
        button(page, "Trigger now").click()

    trigger("{day")
    expect(page.get_by_role("alert")).to_contain_text("input: is not valid JSON")
    expect(page.get_by_label("Input, as JSON")).to_have_value("{day")
    page.keyboard.press("Control+a")
    page.keyboard.type('{"day": 7}')
    button(page, "Trigger now").click()
    expect(page.get_by_text("The triggered run")).to_be_visible()
    with PlainClient(node.url) as plain:
        _, _, body = until(lambda: (got := plain.channel.basic_get(f"dueline.work.{namespace}"))[0] and got)
    assert msgpack.unpackb(body)["input"] == {"day": 7}

    button(page, "Backfill").click()
    page.get_by_label("From", exact=True).fill("2024-03-01T09:00")
    page.get_by_label("To", exact=True).fill("2024-03-04T08:59")
    button(page, "Count them").click()
    expect(page.get_by_text("3 due times")).to_be_visible()
    assert len(client.list_runs().items) == 1
    button(page, "Start the backfill").click()
    until(lambda: len(client.list_runs().items) == 4)
    backfilled = client.list_runs(until="2025-01-01T00:00:00Z").items
    assert [f"{run.nominal_time:%d %H}" for run in backfilled] == ["03 00", "02 00", "01 00"]

    page.get_by_role("link", name="2024-03-03 09:00:00 JST").click()
    button(page, "Cancel this run").click()
    button(page, "Cancel it").click()
    expect(page.locator(".timeline tr", has_text="2024-03-03")).to_contain_text("Cancelled")


def test_a_backfill_s_preview_leaves_out_the_future(page, client, namespace):
    client.put_schedule("job", {"at": ["2020-01-01", "2090-01-01", "2091-01-01"], "paused": True})
    page.goto(f"/backfill?namespace={namespace}&schedule=job&from=2020-01-01&to=2099-01-01")
    expect(page.get_by_text("The span holds 1 due time,")).to_be_visible()
    expect(page.get_by_text("It leaves out 2 due times of the future.")).to_be_visible()


def test_hostile_names_notes_and_results_stay_text(browser, node, client, namespace):
    text = {"description": HOSTILE, "labels": {HOSTILE: HOSTILE}, "input": {HOSTILE: HOSTILE}}
    sla = {"steps": {HOSTILE: {"expected_end_time": "+1h"}}}
    client.put_schedule(HOSTILE, {**text, "sla": sla, "queue": namespace, "at": "2099-01-01"})
    run_id = client.trigger(HOSTILE)
    until(lambda: client.list_runs(state="queued").items)
    ending = {"status": "failed", "error": HOSTILE + "w" * 300, "result": HOSTILE, "worker": HOSTILE}
    step = {"type": "step", "run_id": run_id, "step": HOSTILE, "status": "started"}
    send(node, [step, {"type": "completed", "run_id": run_id, **ending}], inbox="events")

    def check(times):
        expect(page.get_by_text(HOSTILE).nth(times - 1)).to_be_attached()
        page.wait_for_load_state()
        assert page.locator("main img").count() == 0
        assert fits_its_width(page)

    with visiting(browser, node, "phone") as page:
        page.goto(f"/schedules?namespace={namespace}")
        page.get_by_role("searchbox").fill("#?%_")
        button(page, "Search").click()
        page.wait_for_url(re.compile("q="))
        check(1)
        page.locator("tbody a.name").click()
        button(page, "Pause").click()
        page.get_by_label("Note").fill(HOSTILE)
        button(page, "Pause now").click()
        expect(page.get_by_text(f"Paused: {HOSTILE}")).to_be_visible()
        check(3)
        assert page.title() == f"{HOSTILE} · Dueline"
        page.locator(".timeline a").click()
        expect(page.locator("h1")).to_contain_text("Failed")
        check(6)
        page.goto("/")
        assert page.locator("main img").count() == 0


def test_a_page_keeps_current_keeps_the_focus_and_says_when_it_cannot(page, client, namespace):
    client.put_schedule("job", {"at": "2099-01-01"})
    page.clock.install()
    page.goto(f"/schedule?namespace={namespace}&schedule=job")
    button(page, "Trigger").focus()
    client.pause("job")
    page.clock.run_for(5_000)
    expect(page.locator("h1")).to_contain_text("Paused")
    expect(button(page, "Trigger")).to_be_focused()
    page.context.set_offline(True)
    page.clock.run_for(5_000)
    expect(page.get_by_text("The node does not answer.")).to_be_visible()
