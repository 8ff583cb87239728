"""What people read has no raw codes, wherever they read it, and its commands survive a shell."""

import asyncio
import contextlib
import html
import re
import subprocess
from types import SimpleNamespace
from typing import get_args

import httpx
import pytest
from prometheus_client import CollectorRegistry

from dueline.messages.plain_words import CAUSE_WORDS, REASON_WORDS
from dueline.messages.states import Cause, Reason
from dueline.queries.dashboard import Reader
from dueline.queries.diagnosis.doctor.remedies import REMEDIES
from dueline.sdk import AsyncClient
from dueline.web.access import Access
from dueline.web.app import web_app
from dueline.web.formats import link
from dueline.web.site import Site
from tests.queries.diagnosis.helpers import doctor, why
from tests.support.plain_text import commands_in, raw_codes
from tests.support.world import World
from tests.support.world_clock import DAY
from tests.support.world_command_line import IN_THE_PAST, WorldEndpoint, run_command

SCHEDULES = {
    "timeout": {"timeout": 3, "pause_on_failure": True},
    "unclaimed": {"claims": True, "catchup_window": 3},
    "waiting": {"overlap": "buffer_all", "catchup_window": 3},
    "latest": {"catchup": "latest"},
    "replacing": {"overlap": "terminate_other"},
    "refused": {"queue": "full"},
}


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A world without workers that has had an outage, and one run of each outcome."""
    with World(tmp_path_factory.mktemp("world"), start=IN_THE_PAST) as world:
        world.store.leases.renew(world.node.name, DAY)
        for name, definition in SCHEDULES.items():
            world.put(name, every=10, sla={"expected_end_time": "+5s"}, **definition)
        world.work_queue("full").refuse()
        world.advance(35)
        world.restart(down_for=30)
        world.advance(20)
        runs = {(run.state, run.reason, run.cause): run for run in world.runs(None)}
        codes = {code for outcome in runs for code in outcome}
        assert {
            "timed_out",
            "not_picked_up",
            "not_buffered",
            "buffer_expired",
            "coalesced",
            "no_worker",
        } <= codes
        yield world, list(runs.values())


def test_a_raw_code_would_be_found():
    text = "It ended as timed_out (`no_worker`): SLA_ALARM. See `dueline why NAME`, or set `max_running`."
    assert raw_codes(text) == ["NAME", "SLA_ALARM", "no_worker", "timed_out"]


def test_every_code_and_remedy_has_plain_words():
    assert (set(REASON_WORDS), set(CAUSE_WORDS)) == (set(get_args(Reason)), set(get_args(Cause)))
    remedies = (" ".join((each.summary, each.remedy, *each.commands)) for each in REMEDIES.values())
    text = " ".join((*REASON_WORDS.values(), *CAUSE_WORDS.values(), *remedies))
    assert raw_codes(re.sub(r"\{\w+\}", "", text)) == []


def test_notices_and_the_command_line(troubled):
    world, runs = troubled
    lines = ["runs --limit 0", "doctor", "sla report", "sla violations", "shards", "list"]
    lines += [f"why {run.run_id}" for run in runs]
    printed = {line: run_command(world, f"dueline {line}").stdout for line in lines}
    # Its second table has the definition's keys, as they were written.
    printed["describe"] = run_command(world, "dueline describe timeout").stdout.partition("\n\n")[0]
    printed["notices"] = "\n".join(notice.message for notice in world.notices())
    assert all(printed.values())
    assert {line: codes for line, text in printed.items() if (codes := raw_codes(text))} == {}
    assert "timeout@" in run_command(world, "dueline runs --state 'timed out'").stdout


def test_the_dashboard(troubled):
    world, runs = troubled
    paths = [
        "/",
        "/schedules",
        "/deadlines",
        "/shards",
        "/runs",
        *(link("/why", run_id=run.run_id) for run in runs),
    ]
    paths += [
        link(path, schedule=name) for name in SCHEDULES for path in ("/schedule", "/grid", "/dependencies")
    ]

    async def read_pages():
        site = Site(Reader(world.store, lambda: world.clock.now), Access(None, "127.0.0.1"), lambda: None)
        async with contextlib.aclosing(site), AsyncClient(WorldEndpoint(world)) as client:
            relay = SimpleNamespace(endpoint_of=lambda voucher: WorldEndpoint(world))
            transport = httpx.ASGITransport(web_app(CollectorRegistry(), site, relay, client))
            async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as browser:
                return {path: (await browser.get(path)).raise_for_status().text for path in paths}

    def visible(page):
        page = re.sub(r'(?s)aria-labelledby="definition">.*?</section>', ">", page)
        labels = re.findall(r'(?:aria-label|title)="([^"]*)"', page)
        return html.unescape(" ".join([re.sub("<[^>]*>", " ", re.sub("</?code>", "`", page)), *labels]))

    pages = {path: visible(page) for path, page in asyncio.run(read_pages()).items()}
    assert "no worker took it in time" in pages["/schedule?schedule=unclaimed"]
    assert {path: codes for path, text in pages.items() if (codes := raw_codes(text))} == {}


@pytest.mark.parametrize(
    "name", ["plain", "-n", "a b'c\"d", "$(echo no); * ~ \\ !", "é@2030-01-07T00:00:00Z"]
)
def test_a_shell_hands_a_suggested_command_the_name_as_it_is(tmp_path, name):
    with World(tmp_path, start=IN_THE_PAST) as world:
        world.store.leases.renew(world.node.name, DAY)
        world.put(name, "team", every=10, pause_on_failure=True)
        world.advance(10)
        world.complete(world.last_start(), "failed")
        world.complete(run_id := world.trigger(name, namespace="team", input={"name": name}), "failed")
        (finding,) = doctor(world, namespace="team").findings
        texts = [finding.remedy, *why(world, schedule=None, run_id=run_id).advice]
        texts += why(world, None, name, namespace="team").advice
        lines = {line.split()[1]: line for line in commands_in(" ".join(texts))}
        assert lines.keys() >= {"why", "backfill", "resume", "trigger"}
        for line in lines.values():
            script = f"dueline() {{ printf '%s\\n' \"$@\"; }}; {line}"
            words = subprocess.run(["sh", "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout
            assert any(word == name or word.startswith(f"team/{name}@") for word in words.splitlines())
            assert run_command(world, line).exit_code == 0
        newest = [run for run in world.runs(name, namespace="team") if run.manual and run.state != "failed"]
        inputs = {bool(run.backfill_id): why(world, schedule=None, run_id=run.run_id).input for run in newest}
        assert inputs == {True: None, False: {"name": name}}
        assert not world.describe(name, namespace="team").paused
