"""The page of deadlines and its files agree with `dueline sla`, for any period and label."""

import csv
import io
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.command_line import dueline
from tests.web.helpers import fetch
from tests.web.in_browser.browser import button, check_looks, visiting

pytestmark = pytest.mark.xdist_group("web")


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path().read_text()


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_period_by_label_has_the_figures_of_the_report(browser, node):
    # Its deadlines have all been judged, so that the figures stand still.
    first, last = (datetime.now(UTC).date() - timedelta(days) for days in (27, 3))
    with visiting(browser, node, "dark") as page:
        page.goto("/deadlines?namespace=DEFAULT")
        page.get_by_label("Group by").select_option("label team")
        page.get_by_label("First day").fill(str(first))
        page.get_by_label("Last day").fill(str(last))
        button(page, "Show").click()
        expect(page.locator("#period")).to_contain_text(f"{first} to {last}")
        check_looks(page, "deadlines-by-label")
        report = downloaded(page, "Report as CSV")
        command = shlex.split(page.locator("#command").inner_text())[1:]
        assert report == dueline(*command, "--csv", "--server", node.http).stdout
        due, breached = (sum(int(row[column]) for row in rows_of(report)) for column in ("due", "breached"))
        expect(page.locator("#compliance")).to_contain_text(f"{breached} of {due} breached")

        violations = rows_of(downloaded(page, "Violations as CSV"))
        assert len(violations) == breached > 0
        listed = page.get_by_role("region", name="Violations", exact=True).locator("tbody tr")
        expect(listed).to_have_count(breached)

        page.get_by_role("link", name="data", exact=True).click()
        of_team = [row for row in rows_of(report) if row["group"] == "data"]
        expect(page.locator("#compliance")).to_contain_text(
            f"of {sum(int(r['due']) for r in of_team)} breached"
        )
        expect(page.get_by_role("region", name="By schedule").locator("a.name")).to_have_text(
            ["nightly-report"]
        )

        page.get_by_role("link", name="Last month").click()
        end = datetime.now(UTC).date().replace(day=1) - timedelta(1)
        expect(page.locator("#period")).to_contain_text(f"{end.replace(day=1)} to {end}")


def test_a_violation_shows_its_deadline_in_the_schedule_s_zone(page):
    page.goto("/deadlines?schedule=warehouse-load")
    deadline = page.locator("td", has_text="End by").first
    expect(deadline).to_contain_text(":55:00 CE")


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("since=soon", "since: expected a date"),
        ("since=2030-02-01&until=2030-01-01", "until: is before"),
        ("during=2030-13", "is not a month"),
        ("days=0", "days: "),
        ("label=team%3Dnobody", "no schedule here has the label"),
        ("by=colour", "by: "),
    ],
)
def test_a_wrong_question_is_named(node, query, problem):
    for path in ("/deadlines", "/deadlines.csv"):
        answer = fetch(node, f"{path}?{query}")
        assert (answer.status, problem in answer.text) == (400, True), path
