"""Each fault gives the right page, finding and cause, and an all-clear. A healthy system gives none."""

import pytest

from tests.support.command_line import dueline
from tests.support.plain_text import commands_in, raw_codes
from tests.support.world_clock import at, since_origin
from tests.support.world_command_line import run_command
from tests.system.faults import table
from tests.system.faults.installation import EVERY_SECOND, NAME, NAMESPACE, NIGHTLY, Installation, Job

pytestmark = pytest.mark.parametrize("pace", [EVERY_SECOND, NIGHTLY], ids=lambda pace: pace.name)


def installation(folder, pace, settings):
    return Installation(folder, pace, {key: value for each in settings for key, value in each(pace).items()})


def assert_all_is_well(site):
    diagnosis = site.diagnosis()
    assert [finding for finding in diagnosis.findings if finding.ongoing] == []
    assert (diagnosis.healthy, site.open_incidents()) == (True, set())


def causes_of(site, findings):
    rows = site.runs(NAME, namespace=NAMESPACE)
    violations = site.listing("list_violations", NAME, namespace=NAMESPACE)
    affected = [each for finding in findings for each in finding.schedules]
    return {each.cause for each in (*rows, *violations, *affected) if each.cause}


def paged_time(site):
    alarms = (page.notice for page in site.pages if page.severity == "failure")
    return next((since_origin(notice["nominal_time"]) for notice in alarms), None)


def texts_of(findings, explanation, pages):
    for finding in findings:
        yield from (finding.summary, finding.remedy, *finding.evidence)
        yield from (affected.detail for affected in finding.schedules)
    yield from (explanation.explanation, *explanation.advice)
    for page in pages:
        yield from (page.title, page.body)


@pytest.mark.parametrize("fault", table.FAULTS, ids=lambda fault: fault.name)
def test_a_fault_is_told_rightly_and_so_is_its_end(tmp_path, pace, fault):
    with installation(tmp_path, pace, fault.settings) as site:
        site.job = Job(pace.takes, step="load")
        first_due = site.now + 2 * pace.period
        site.live_until(first_due - pace.period / 2)
        assert (site.diagnosis().findings, site.pages) == ([], [])

        injected = site.now
        fault.inject(site)
        site.live_until(first_due + fault.lasts(pace))
        if fault.is_told_afterwards:
            table.restore(site)
            site.live_until(site.now + 2 * pace.takes)
        first_hit = paged_time(site) or first_due
        diagnosis, explanation = site.diagnosis(), site.explanation(first_hit)
        told = [finding for finding in diagnosis.findings if finding.ongoing or fault.is_told_afterwards]
        root = {(finding.code, finding.fault): finding for finding in told}[fault.finding]
        assert {finding.fault for finding in told} == {fault.finding[1]}
        if root.schedules:
            assert injected <= since_origin(root.since) <= first_hit + pace.period + pace.silence
        assert fault.is_told_afterwards or not diagnosis.healthy
        if fault.finding[1] != "system":
            assert {each.schedule for finding in told for each in finding.schedules} <= {NAME}
        assert fault.why in explanation.explanation
        assert causes_of(site, told) == fault.causes

        opened = {}
        for page in site.pages:
            if page.severity == "failure":
                opened.setdefault(page.incident.removeprefix(f"{NAMESPACE}/{NAME}#"), page.body)
        assert opened.keys() == fault.pages.keys()
        assert all(words in opened[sort] for sort, words in fault.pages.items()), opened

        table.restore(site)
        fault.mend(site)
        site.live_until(site.now + max(15, 2.5 * pace.period))
        site.outwait_flapping()
        assert_all_is_well(site)
        heard = [page for page in site.pages if not page.is_quiet]
        for sort in fault.pages:
            its = [page for page in heard if page.incident.endswith(sort)]
            assert (its[-1].action, its[-1].severity) == ("close", "success")
            # Some open and close twice before they count as flapping, but none pages for every run.
            assert pace is NIGHTLY or len(its) <= 7

        findings = [*diagnosis.findings, *site.diagnosis().findings]
        text = "\n".join(texts_of(findings, explanation, heard))
        assert raw_codes(text) == []
        assert_commands_run(site, text)


def assert_commands_run(site, text):
    """Runs one command of each kind, since a page a night makes many that differ only in their time."""
    for verb, line in {line.split()[1]: line for line in commands_in(text)}.items():
        if verb == "dead":  # it reads RabbitMQ itself
            result = dueline(*line.split()[1:], "--help")
        elif verb == "cancel" and "--terminate" not in line:
            continue  # the mend has run it, and that backfill is gone
        else:
            result = run_command(site, line)
        assert result.exit_code == 0, (line, result.output)
        assert verb != "why" or result.stdout.startswith((f"{NAMESPACE}/", "The backfill"))


def restart(site):
    site.restart(down_for=site.pace.period / 4)


def pause_briefly(site):
    site.order("pause")
    site.live_until(site.now + min(3 * site.pace.period, 20 * 3_600))
    site.order("resume")


def backfill_alongside(site):
    span = {"from": at(site.now - 4 * site.pace.period), "to": at(site.now)}
    site.order("backfill", overlap="allow_all", **span)


HEALTHY = {
    "defaults": ([], lambda site: None),
    "claims, a deadline and a timeout": ([table.CLAIMS, table.MUST_END, table.TIMEOUT], lambda site: None),
    "watched": ([table.WATCHED, table.WINDOW, table.MUST_END], lambda site: None),
    "only sent": ([table.having(protocol="send")], lambda site: None),
    "a retry succeeds": (
        [table.SIDE_BY_SIDE, table.having(retry={"tries": 2, "backoff": 1})],
        table.job(status="failed", mends_on_try=2),
    ),
    "a restart between two runs": ([table.MUST_END], restart),
    "a short pause": ([table.MUST_END], pause_briefly),
    "a backfill alongside": ([table.MUST_END], backfill_alongside),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_system_gives_no_page_and_no_finding(tmp_path, pace, name):
    settings, happening = HEALTHY[name]
    with installation(tmp_path, pace, settings) as site:
        site.live_until(site.now + 1.5 * pace.period)
        happening(site)
        for _ in range(3):
            site.live_until(site.now + max(3.3, 1.1 * pace.period))
            assert (site.diagnosis().findings, site.pages) == ([], [])
        assert site.runs(NAME, namespace=NAMESPACE, state=["succeeded", "sent"])[2:]
