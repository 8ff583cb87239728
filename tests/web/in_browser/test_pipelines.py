"""Pipelines, repairs, logs, pools and windows in Chromium, on PostgreSQL, behind TLS, with real workers."""

import os
import re
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from dueline.messages.states import OPEN_STATES
from dueline.sdk import Client
from tests.sdk.helpers import run_in_state
from tests.support.waiting import until
from tests.web.helpers import TOKEN, send
from tests.web.in_browser.browser import HOSTILE, LOOKS, button, check_looks, tab_to, visiting
from tests.web.in_browser.pipeline_history import NIGHTS

pytestmark = pytest.mark.xdist_group("web")

# It has past times to run, and none that could come during a test.
NIGHTLY = {"cron": "0 2 * * *", "timezone": "Europe/Berlin", "end": "2025-01-01"}
NIGHT = "2024-03-05T02:00:00+01:00"


@pytest.fixture
def client(site, namespace):
    with Client(site.broker_url, namespace=namespace) as client:
        yield client


@pytest.fixture
def page(browser, site):
    with visiting(browser, site) as page:
        yield page


def open_page(page, path, **parameters):
    assert page.goto(f"{path}?{urlencode(parameters)}").status == 200


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def node_of(page, name):
    return page.locator(".graph").get_by_role("link", name=re.compile(f"^{name}:")).last


def backfill(client, schedule, *states):
    client.backfill(schedule, NIGHT, NIGHT)
    return until(lambda: client.list_runs(schedule=schedule, state=list(states)).items)[0].run_id


def sign_in_as(page, site, role, namespace):
    with Client(server=site.node.http, token=TOKEN) as admin:
        token = admin.create_token(f"{role}-{namespace}", role, namespaces=[namespace])
    page.context.clear_cookies()
    assert page.request.post("/sign-in", form={"token": token}, max_redirects=0).status == 303


@pytest.mark.parametrize("look", LOOKS)
def test_a_pipeline_s_pages_fit_and_are_legible(browser, site, look):
    night = {"schedule": "sales", "time": site.last_night.isoformat()}
    with visiting(browser, site, look) as page:
        for path in ("/why", "/grid", *(("/dependencies", "/rerun", "/skip") if look == "phone" else ())):
            open_page(page, path, namespace="default", kind="schedule", downstream="true", **night)
            check_looks(page, f"pipeline-{path[1:]}-{look}")
        if (folder := os.environ.get("DUELINE_TEST_SCREENSHOTS")) and look == "light":
            open_page(page, "/why", **night)
            top, bottom = (page.locator(each).bounding_box() for each in ("#steps", "#clock"))
            height = bottom["y"] + bottom["height"] - top["y"] + 28
            frame = {"x": top["x"] - 14, "y": top["y"] - 14, "width": top["width"] + 28, "height": height}
            page.screenshot(path=Path(folder) / "pipeline.png", clip=frame, full_page=True)


def test_a_run_s_steps_are_drawn_in_order_and_to_scale_with_deadlines_and_the_critical_path(page, site):
    open_page(page, "/why", schedule="sales", time=site.last_night.isoformat())
    expect(page.locator("#steps-title")).to_have_text("Steps 1 failed, 7 succeeded")
    expect(page.locator(".graph .node.bad .title")).to_have_text("publish")
    lefts = [node_of(page, name).bounding_box()["x"] for name in ("orders", "join", "revenue", "publish")]
    assert lefts == sorted(set(lefts))
    # The retry of `customers` made it end after `orders`, which usually takes longer.
    critical = page.locator("#clock .critical bdi")
    expect(critical).to_have_text(["customers", "join", "revenue", "publish", "clean-up"])
    expect(page.locator(".graph .edge.critical")).to_have_count(4)
    node_of(page, "join").hover()
    expect(page.locator(".edge[data-picked]")).to_have_count(4)

    rows = page.locator("#clock tbody tr")
    expect(rows.filter(has_text="customers").locator(".ran.bad")).to_have_count(1)
    expect(rows.filter(has_text="revenue").locator(".lane")).to_have_accessible_name(
        re.compile("03:20:00: breached")
    )
    with Client(site.broker_url) as client:
        step = client.why("sales", site.last_night).steps["revenue"]
    bar, flag = (rows.filter(has_text="revenue").locator(each).bounding_box() for each in (".ran", ".flag"))
    share = (site.last_night + timedelta(minutes=80) - step.start_time) / (step.close_time - step.start_time)
    assert (flag["x"] - bar["x"]) / bar["width"] == pytest.approx(share, abs=0.04)

    expect(page.get_by_role("region", name="It needs")).to_contain_text("exchange-rates")
    page.get_by_role("region", name="It is needed by").get_by_role("link", name="02:00:00").click()
    expect(page.locator("h1")).to_contain_text("Missed")


def test_the_grid_has_a_cell_for_each_step_and_night_and_the_arrow_keys_reach_them(page, site):
    open_page(page, "/schedule", schedule="sales")
    link(page, "Steps").click()
    expect(page.locator(".cells tbody a")).to_have_count(8 * NIGHTS)
    link(page, "With a failure 2").click()
    expect(page.locator(".cells tbody th")).to_have_text(["churn", "publish"])
    page.wait_for_load_state()
    tab_to(page, f"{site.last_night - timedelta(days=NIGHTS - 1):%m-%d} 02:00")
    for key in ("Down", "Down", "Right", "Right", "Right"):
        page.keyboard.press(f"Arrow{key}")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Step churn Failed")
    expect(page.locator(".graph [aria-current] .title")).to_have_text("churn")

    open_page(page, "/dependencies", schedule="sales-report")
    expect(page.locator(".graph .title")).to_have_text(["exchange-rates", "sales", "sales-report"])
    expect(page.locator(".graph .node.good .title")).to_have_text("exchange-rates")


def test_two_hundred_steps_fit_on_a_screen_and_the_one_that_failed_is_named(page, site, client, namespace):
    tables = [f"table-{number:02}" for number in range(98)]
    steps = {"begin": {}} | {f"copy-{each}": {"after": "begin"} for each in tables}
    steps |= {f"check-{each}": {"after": f"copy-{each}"} for each in tables}
    steps |= {"merge": {"after": [f"check-{each}" for each in tables]}, "send": {"after": "merge"}}
    steps |= {"tidy": {"after": "send", "when": "finished"}}
    site.broken.add((namespace, "copy-table-57"))
    client.put_schedule(
        "wide", {**NIGHTLY, "steps": {name: {**s, "task": "work"} for name, s in steps.items()}}
    )
    open_page(page, "/why", run_id=backfill(client, "wide", "failed"))
    check_looks(page, "wide")
    expect(page.locator("#steps-title")).to_have_text("Steps 1 failed, 3 skipped, 196 succeeded")
    expect(page.locator(".graph .named.bad .title")).to_have_text("copy-table-57")
    assert page.locator(".graph").evaluate(
        "e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth"
    )
    critical = page.locator("#clock .critical bdi").all_text_contents()
    assert page.locator("#clock tbody tr").count() == len({*critical, "copy-table-57"})
    link(page, "All 200").click()
    expect(page.locator("#clock tbody tr")).to_have_count(200)
    open_page(page, "/grid", namespace=namespace, schedule="wide")
    expect(page.locator(".cells tbody a")).to_have_count(200)


def test_a_failed_run_is_run_again_as_previewed_and_its_dependant_follows(page, site, client, namespace):
    steps = {"a": {}, HOSTILE: {"after": "a"}, "c": {"after": [HOSTILE]}}
    client.put_schedule(
        "job", {**NIGHTLY, "steps": {name: {**s, "task": "work"} for name, s in steps.items()}}
    )
    client.put_schedule("report", {**NIGHTLY, "task": "work", "after": ["job"]})
    site.broken.add((namespace, HOSTILE))
    backfill(client, "job", "failed")
    report_id = backfill(client, "report", "deferred")
    until(lambda: client.why(run_id=report_id).blocked_by)
    site.broken.clear()
    worked, plan = site.worked[namespace], page.locator("#plan li")

    def run_again(expected):
        worked.clear()
        button(page, "Run it again").click()
        expect(page.locator("#outcome")).to_contain_text("The rerun")
        until(lambda: len(worked) == len(expected) and not client.list_runs(state=list(OPEN_STATES)).items)
        assert worked == expected
        page.reload()

    open_page(page, "/runs", namespace=namespace)
    page.get_by_role("cell", name="Waits for the upstream").get_by_role("link", name="job").wait_for()
    open_page(page, "/why", run_id=report_id)
    page.locator("#waits").get_by_role("link", name="job at 2024-03-05 02:00:00 CET").click()
    expect(page.locator(".graph .node.bad")).to_have_accessible_name(re.compile(re.escape(HOSTILE)))
    assert page.locator("main img").count() == 0
    node_of(page, "c").click()
    expect(page.locator("dt:text-is('Behind') + dd")).to_have_text(f"The step {HOSTILE}")
    page.go_back()
    link(page, "Run again").click()
    expect(page.locator("h1")).to_have_text("Run 2024-03-05 02:00:00 CET again")
    expect(plan).to_contain_text([f"2 of 3 steps: {HOSTILE}, c"])
    page.get_by_label("Note").fill("mended")
    run_again([HOSTILE, "c", "report"])
    expect(node_of(page, "a")).to_have_accessible_name("a: kept")
    assert [each.note for each in client.list_history(schedule="job").items if each.action == "rerun"] == [
        "mended"
    ]

    page.locator(".graph .node").nth(1).click()
    link(page, "Run again from this step").click()
    expect(plan).to_contain_text([f"2 of 3 steps: {HOSTILE}, c"])
    run_again([HOSTILE, "c"])

    link(page, "Run again").click()
    page.wait_for_load_state()
    page.get_by_label("Steps").select_option("All")
    page.get_by_label("Then run its dependants").check()
    expect(plan).to_contain_text(["3 of 3 steps", "report at 2024-03-05 02:00:00 CET"])
    run_again(["a", HOSTILE, "c", "report"])


def test_skipping_a_failed_time_frees_its_dependant_and_a_coming_one_is_typed_in_its_zone(
    page, site, client, namespace
):
    client.put_schedule("job", {**NIGHTLY, "steps": {"work": {}}})
    client.put_schedule("report", {**NIGHTLY, "task": "work", "after": ["job"]})
    site.broken.add((namespace, "work"))
    failed_id, report_id = backfill(client, "job", "failed"), backfill(client, "report", "deferred")
    open_page(page, "/why", run_id=failed_id)
    link(page, "Skip this time").click()
    expect(page.get_by_label("Due time, in Europe/Berlin")).to_have_value("2024-03-05 02:00:00")
    page.get_by_label("Note").fill(HOSTILE)
    button(page, "Skip it").click()
    expect(page.locator("#outcome")).to_contain_text("Skipped.")
    expect(page.get_by_role("region", name="Record").locator("q")).to_have_text(HOSTILE)
    run_in_state(client, report_id, "succeeded")

    client.put_schedule("orphan", {**NIGHTLY, "task": "work", "after": ["never-put"]})
    orphan_id = backfill(client, "orphan", "deferred")
    until(lambda: client.why(run_id=orphan_id).waiting_for)
    for path in ("/why", "/schedule"):
        open_page(page, path, namespace=namespace, schedule="orphan", run_id=orphan_id)
        expect(page.locator("main")).to_contain_text(re.compile(r"never-put\W+(which )?does not exist"))
        expect(page.locator("a[href*='never-put']")).to_have_count(0)
    client.delete_schedule("orphan")

    client.put_schedule("later", {"cron": "0 9 * * *", "timezone": "Asia/Tokyo", "start": "2090-01-01"})
    open_page(page, "/schedule", namespace=namespace, schedule="later")
    link(page, "Skip").click()
    expect(page.locator("#plan h2")).to_have_text("2090-01-01 09:00:00 JST would be skipped")
    page.wait_for_load_state()
    page.get_by_label("Due time").fill("2090-01-03 09:30")
    expect(page.get_by_role("alert")).to_contain_text("is not")
    expect(button(page, "Skip it")).to_have_count(0)
    page.get_by_label("Due time").fill("2090-01-03 09:00:00")
    button(page, "Skip it").click()
    expect(page.locator("#outcome")).to_contain_text("Skipped.")
    [skipped] = client.list_runs(schedule="later").items
    assert (f"{skipped.nominal_time:%F %H}", skipped.reason) == ("2090-01-03 00", "by_request")


def test_a_log_is_followed_through_a_retry_and_each_try_is_downloaded(page, site, client, namespace):
    client.put_schedule("job", {"task": "talk", "retry": {"tries": 2, "backoff": "1s"}})
    say, lines = site.lines[namespace].put, page.locator("#lines > *")
    say("\x1b[31mfirst\x1b[0m")
    run_id = client.trigger("job")
    until(lambda: client.read_log(run_id=run_id).text)
    open_page(page, "/why", run_id=run_id)
    link(page, "Follow the log").click()
    expect(lines).to_have_text([re.compile(r"job: first\n$")])
    say(HOSTILE)
    expect(lines.nth(1)).to_contain_text(HOSTILE)
    for each in (RuntimeError("disk full"), "second try", None):
        say(each)
    expect(page.get_by_text("The log has ended.")).to_be_visible()
    expect(lines).to_contain_text(["first", "RuntimeError: disk full", "[... try 2 ...]", "second try"])
    expect(page.locator("h1")).to_have_text("Log of try 2 Succeeded")

    link(page, "Try 1").click()
    expect(page.locator("h1")).to_have_text("Log of try 1")
    check_looks(page, "log")
    with page.expect_download() as download:
        link(page, "Download").click()
    assert download.value.suggested_filename.endswith("_try1.log")
    assert download.value.path().read_text() == page.locator("#lines").text_content()
    assert page.locator("main img").count() == 0

    say(None)
    link(page, run_id).click()
    link(page, "Run again").click()
    button(page, "Run it again").click()
    expect(page.get_by_role("region", name="Record").locator("dt:text-is('Repeats') + dd")).to_have_text(
        run_id
    )


def test_a_line_or_a_colour_that_comes_in_halves_is_joined_and_trouble_is_told(page, site, client, namespace):
    client.put_schedule("job", {"queue": namespace})
    run_id, sent = client.trigger("job"), ""
    open_page(page, "/log", run_id=run_id)
    for text, shown in [("ha\x1b[3", ["ha"]), ("1mlf\r", ["half"]), ("\nnext", ["half", "next"])]:
        send(site.node, {"type": "log", "run_id": run_id, "offset": len(sent), "text": text}, inbox="logs")
        sent += text
        expect(page.locator("#lines > *")).to_have_text(shown)
    page.context.set_offline(True)
    expect(page.get_by_text("Not following: the node does not answer.")).to_be_visible()


def test_a_wait_leads_to_its_pool_or_window_and_those_to_their_history(browser, site, client, namespace):
    client.put_pool(HOSTILE, {"slots": "1", "description": HOSTILE}, note=HOSTILE)
    job = {"task": "talk", "pool": HOSTILE}
    client.put_schedules({"holder": job, "low": job, "high": {**job, "priority": 5}})
    run_in_state(client, client.trigger("holder"), "running")
    low_id, _ = client.trigger("low"), client.trigger("high")
    until(lambda: client.list_pools()[0].waiting == 2)
    client.put_schedule("covered", {**NIGHTLY, "task": "work", "labels": {"db": "main"}})
    client.put_window(
        HOSTILE,
        {
            "duration": "2h",
            "timezone": "europe/berlin",
            "waive_deadlines": "false",
            "labels": {"db": "main"},
            "description": HOSTILE,
        },
    )
    backfill(client, "covered", "deferred")

    with visiting(browser, site, "phone") as page:
        open_page(page, "/why", run_id=low_id)
        page.locator("#waits").get_by_role("link").click()
        expect(page.get_by_text("1 of 1 slot in use")).to_be_visible()
        expect(page.get_by_role("table", name="Holders").get_by_role("link")).to_have_text(["holder"])
        expect(page.get_by_role("table", name="Waiters").get_by_role("link")).to_have_text(["high", "low"])
        check_looks(page, "pools-phone")
        button(page, "Set slots").click()
        page.get_by_label("Slots", exact=True).fill("2")
        button(page, "Set them").click()
        expect(page.locator("#outcome")).to_contain_text("The slots are set.")
        until(lambda: client.list_runs(schedule="high", state="running").items)
        assert client.list_pools()[0].definition == {"slots": 2, "description": HOSTILE}
        page.locator("main").get_by_role("link", name="History").click()
        expect(page.locator(".changes q")).to_have_text(HOSTILE)
        check_looks(page, "history-phone")

        open_page(page, "/runs", namespace=namespace, schedule="covered")
        link(page, HOSTILE).click()
        expect(page.locator("#windows tbody tr")).to_contain_text(["In force"])
        expect(page.get_by_text("Deadlines are waived")).to_have_count(0)
        check_looks(page, "windows-phone")
        assert page.locator("main img").count() == 0
        button(page, "End now").click()
        button(page, "Delete it").click()
        until(lambda: client.list_runs(schedule="covered", state="succeeded").items)

        client.put_schedule("low", {**job, "priority": -1}, note="it can wait")
        open_page(page, "/schedule", namespace=namespace, schedule="low")
        page.get_by_label("Pages of this schedule").get_by_role("link", name="History").click()
        expect(page.locator(".changes tbody tr").first).to_contain_text(
            re.compile(r"it can wait\s+priority -1")
        )
    for _ in range(3):
        site.lines[namespace].put(None)


def test_buttons_and_neighbours_match_the_viewer_s_role_and_namespaces(page, site, client, namespace):
    other = f"x{namespace[1:]}"
    client.put_schedule("job", {**NIGHTLY, "steps": {"work": {}}})
    after = [{"schedule": "job", "namespace": namespace}]
    client.put_schedule("secret", {**NIGHTLY, "task": "work", "after": after}, namespace=other)
    site.broken.add((namespace, "work"))
    run_id = backfill(client, "job", "failed")
    client.backfill("secret", NIGHT, NIGHT, namespace=other)
    until(lambda: client.list_runs(namespace=other, state="deferred").items)
    open_page(page, "/dependencies", namespace=namespace, schedule="job")
    expect(page.get_by_role("region", name="Dependants 1")).to_contain_text("secret")

    repairs = page.get_by_role("link", name=re.compile("Run again|Skip this"))
    for role, count in (("viewer", 0), ("operator", 2)):
        sign_in_as(page, site, role, namespace)
        for path in ("/dependencies", "/schedule", "/why"):
            open_page(page, path, namespace=namespace, schedule="job", run_id=run_id)
            assert other not in page.content()
        expect(repairs).to_have_count(count)
        expect(page.get_by_text("you need the role operator")).to_have_count(0 if count else 1)
    client.put_pool("warehouse", {"slots": 1})
    open_page(page, "/pools")
    expect(page.locator(".pool h2").first).to_contain_text("warehouse")
    expect(button(page, "Set slots")).to_have_count(0)
    open_page(page, "/rerun", run_id=run_id, downstream="true")
    expect(page.get_by_text("It leaves out 1 run in namespaces that you may not operate.")).to_be_visible()
    assert other not in page.content()
