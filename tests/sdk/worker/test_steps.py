"""Steps, and the clients' view of deadlines."""

import asyncio
import threading
import time

import pytest

from dueline.sdk import AsyncClient, Invalid, Worker
from dueline.sdk.testing import run_task
from tests.sdk.cuttable_proxy import CuttableProxy
from tests.sdk.helpers import PATIENCE_SECONDS, run_in_state, serving
from tests.sdk.scripted_node import proceed
from tests.support.waiting import until

LOAD_THEN_FAIL = [("load", "started"), ("load", "succeeded"), ("send", "started"), ("send", "failed")]


def plain(ctx):
    with ctx.step("load"):
        pass
    with ctx.step("send"):
        raise OSError("no route")


async def awaiting(ctx):
    with ctx.step("load"):
        await asyncio.sleep(0)
    with ctx.step("send"):
        raise OSError("no route")


@pytest.mark.parametrize("task", [plain, awaiting])
def test_the_test_helper_records_steps_and_an_exception_passes_through(task):
    outcome = run_task(task)
    assert outcome.steps == LOAD_THEN_FAIL
    assert outcome.error.startswith("OSError: no route")


def test_a_cancelled_step_has_failed():
    def task(ctx):
        with ctx.step("load"):
            ctx.sleep(PATIENCE_SECONDS)

    outcome = run_task(task, cancel_after_seconds=0)
    assert (outcome.status, outcome.steps) == ("cancelled", [("load", "started"), ("load", "failed")])


def test_a_bad_name_is_refused_where_it_is_used():
    outcome = run_task(lambda ctx: ctx.step("").__enter__())
    assert outcome.error.startswith("ValueError: step: expected")
    assert outcome.steps == []


def test_steps_outlast_an_outage_with_their_own_times_and_a_loop_sends_each_once(scripted):
    began, cut, ended = threading.Event(), threading.Event(), threading.Event()

    def task(ctx):
        began.set()
        cut.wait(PATIENCE_SECONDS)
        try:
            for _ in range(100):
                with ctx.step("load"):
                    pass
            plain(ctx)
        finally:
            ended.set()

    with CuttableProxy(scripted.url) as proxy:
        worker = Worker(proxy.url)
        worker.task("job")(task)
        with serving(worker):
            run_id = scripted.start(try_number=2)
            assert began.wait(PATIENCE_SECONDS)
            scripted.answer = lambda event: proceed(event["type"] != "started")  # the start may come again
            proxy.cut()
            cut.set()
            until(lambda: ended.is_set() and proxy.turned_away)
            mend_time = time.time()
            proxy.mend()
            scripted.completion(run_id)

    steps = scripted.seen("step", run_id)
    assert [(event["step"], event["status"]) for event in steps] == LOAD_THEN_FAIL
    assert all(event["time"] < mend_time and event["try_number"] == 2 for event in steps)


def test_steps_are_judged_and_both_clients_read_the_verdicts(node, client):
    worker = Worker(node.url)
    worker.task("etl")(awaiting)
    sla = {"steps": {step: {"expected_end_time": "+3s"} for step in ("load", "send", "tidy")}}
    with serving(worker):
        client.put_schedule("etl", {"at": int(time.time()) + 2, "sla": sla})
        run_in_state(client, until(lambda: client.list_runs().items)[0].run_id, "failed")
    [group] = until(lambda: [group for group in client.sla_report().groups if group.due == 3])
    assert {kind.step: kind.met for kind in group.deadlines} == {"load": 1, "send": 0, "tidy": 0}
    violations = list(client.iter_violations(limit=1))
    assert {violation.step for violation in violations} == {"send", "tidy"}
    assert client.list_violations(state="retracted").items == []
    day = violations[0].nominal_time.date()
    with pytest.raises(Invalid, match="by: "):
        client.sla_report(by="colour")

    async def read():
        async with AsyncClient(node.url) as reader:
            report = await reader.sla_report(by="day", since=day, until=day)
            return [group.group for group in report.groups], [item async for item in reader.iter_violations()]

    assert asyncio.run(read()) == ([str(day)], violations)
