"""What a worker sends and does, on a real RabbitMQ, with the test playing the node."""

import asyncio
import contextlib
import threading
import time

import pytest

from dueline.broker import topology
from dueline.messages.limits import MAX_BODY_BYTES
from dueline.messages.replies import failure
from dueline.sdk import BrokerError, Worker
from dueline.sdk.worker import run
from tests.sdk.cuttable_proxy import CuttableProxy
from tests.sdk.helpers import PATIENCE_SECONDS, serving
from tests.sdk.scripted_node import ScriptedNode, new_start, proceed
from tests.support.waiting import until


class Jobs:
    """A worker whose task `job` returns at once, and whose task `held` waits for `release`."""

    def __init__(self, url, **settings):
        self.worker = Worker(url, **settings)
        self.began = []
        self.release = threading.Event()
        self.worker.task("job")(self._job)
        self.worker.task("held")(self._held)

    def wait_until_begun(self, count=1):
        until(lambda: len(self.began) >= count, what=f"{count} runs to begin")

    def _job(self, ctx):
        self.began.append(ctx.run_id)
        return ctx.input

    def _held(self, ctx):
        self.began.append(ctx.run_id)
        while not self.release.is_set():
            ctx.sleep(0.01)
        return ctx.input


@pytest.fixture
def jobs(scripted):
    jobs = Jobs(scripted.url, name="w1")
    with serving(jobs.worker):
        yield jobs


def test_a_start_in_either_encoding_is_claimed_run_and_completed(scripted, jobs):
    for encoding in ("msgpack", "json"):
        run_id = scripted.start(encoding=encoding, input={"n": 1}, try_number=2, timezone=None, new_field=1)

        done = scripted.completion(run_id)

        [claim] = scripted.seen("started", run_id)
        assert (claim["try_number"], claim["worker"]) == (2, "w1")
        assert (done["try_number"], done["status"], done["result"]) == (2, "succeeded", {"n": 1})
        assert claim["time"] <= done["start_time"] <= done["time"]


def test_the_start_time_is_when_the_function_began_however_long_it_was_kept_waiting(scripted):
    worker, is_blocking, release = Worker(scripted.url), threading.Event(), threading.Event()

    @worker.task
    async def blocking(_ctx):
        is_blocking.set()
        release.wait()
        return time.time()

    with serving(worker):
        first = scripted.start("blocking")
        until(is_blocking.is_set)
        second = scripted.start("blocking", heartbeat_timeout=0.3)
        scripted.wait_for("heartbeat", second)
        release.set()
        assert scripted.completion(second)["start_time"] >= scripted.completion(first)["result"]


@pytest.mark.parametrize("no_answer", [None, failure("unavailable", "no owner")])
def test_an_unanswered_claim_is_repeated_and_the_job_waits(scripted, jobs, no_answer):
    scripted.answer = lambda event: no_answer
    run_id = scripted.start(heartbeat_timeout=0.3)

    claims = scripted.wait_for("started", run_id, count=3)
    assert jobs.began == []
    assert len({claim["claim"] for claim in claims}) == 1
    assert claims[0]["time"] < claims[1]["time"] < claims[2]["time"]

    scripted.answer = lambda event: proceed()
    scripted.completion(run_id)
    assert jobs.began == [run_id]


def test_a_claim_is_repeated_within_a_short_timeout_and_once_more_as_the_job_begins(
    scripted, jobs, monkeypatch
):
    monkeypatch.setattr(run, "_FIRST_REPEAT_SECONDS", 3_600)
    monkeypatch.setattr(run, "_LONGEST_BEAT_SECONDS", 3_600)
    scripted.answer = lambda event: None
    run_id = scripted.start("held", timeout=0.3, heartbeat_timeout=9_000)
    scripted.wait_for("started", run_id, count=12)  # minutes away, if the gaps doubled

    scripted.answer = lambda event: proceed()
    jobs.wait_until_begun()
    # The node counts the timeout from the last of them, and only this one asks for no answer.
    began = until(lambda: scripted.unawaited)[0]
    jobs.release.set()
    assert (began["type"], began["time"]) == ("started", scripted.completion(run_id)["start_time"])


def test_a_refused_start_is_acknowledged_and_neither_run_nor_completed(scripted):
    jobs = Jobs(scripted.url, concurrency=1)
    refused = scripted.start()
    granted = scripted.start()
    scripted.answer = lambda event: proceed(event["run_id"] == granted)

    with serving(jobs.worker):
        scripted.completion(granted)

    assert jobs.began == [granted]
    assert scripted.seen("completed", refused) == []
    assert scripted.depth() == (0, 0)


def test_a_start_delivered_again_while_it_is_claimed_or_running_runs_once(scripted, jobs):
    start = new_start("held")
    scripted.send(start, start)
    jobs.wait_until_begun()
    scripted.send(start)
    later = scripted.start()
    scripted.completion(later)
    jobs.release.set()

    scripted.completion(start["run_id"])
    assert jobs.began == [start["run_id"], later]


def test_heartbeats_and_progress_go_on_while_tasks_block_their_thread_and_their_loop(scripted):
    worker, release = Worker(scripted.url), threading.Event()

    @worker.task
    def plain(ctx):
        ctx.report_progress({"rows": 5})
        release.wait(PATIENCE_SECONDS)

    @worker.task
    async def blocking(ctx):
        plain(ctx)

    with serving(worker):
        run_ids = [scripted.start(task, heartbeat_timeout=0.3) for task in ("plain", "blocking")]
        for run_id in run_ids:
            assert scripted.wait_for("heartbeat", run_id, count=3)[-1]["progress"] == {"rows": 5}
        assert scripted.seen("completed") == []
        release.set()
        assert [scripted.completion(run_id)["status"] for run_id in run_ids] == ["succeeded"] * 2


def test_a_probe_is_answered_with_a_heartbeat_and_later_with_the_completion(scripted, jobs, monkeypatch):
    monkeypatch.setattr("dueline.sdk.worker.run._LONGEST_BEAT_SECONDS", 3600)
    run_id = scripted.start("held", heartbeat_timeout=3600)
    jobs.wait_until_begun()

    scripted.control("probe", run_id)
    scripted.wait_for("heartbeat", run_id)
    jobs.release.set()
    scripted.completion(run_id)

    def probed_again():
        scripted.control("probe", run_id)
        return len(scripted.seen("completed", run_id)) > 1

    until(probed_again)
    first, second, *_ = scripted.seen("completed", run_id)
    assert first == second


def test_a_stop_request_reaches_only_its_own_try(scripted, jobs):
    cancelled, terminated, spared = (scripted.start("held") for _ in range(3))
    jobs.wait_until_begun(3)

    scripted.send(b"\xc1", {"type": "cancel"}, exchange=topology.CONTROL)
    scripted.control("cancel", spared, try_number=2)
    scripted.control("cancel", cancelled)
    scripted.control("terminate", terminated)

    assert scripted.completion(cancelled)["status"] == "cancelled"
    assert scripted.completion(terminated)["status"] == "terminated"
    jobs.release.set()
    assert scripted.completion(spared)["status"] == "succeeded"


def test_a_repeated_cancel_does_not_interrupt_an_async_tasks_cleanup_but_a_terminate_does(scripted):
    worker, interruptions = Worker(scripted.url), []

    @worker.task
    async def job(ctx):
        interruptions.append(None)
        while ctx.stop_request != "terminate":
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            interruptions.append(ctx.stop_request)

    with serving(worker):
        run_id = scripted.start()
        until(lambda: interruptions)
        scripted.control("cancel", run_id)
        until(lambda: "cancel" in interruptions)
        scripted.control("cancel", run_id)
        scripted.control("probe", run_id)
        scripted.wait_for("heartbeat")
        scripted.control("terminate", run_id)
        scripted.completion(run_id)

    assert interruptions == [None, "cancel", "terminate"]


def test_a_refused_heartbeat_cancels_the_run(scripted, jobs):
    scripted.answer = lambda event: proceed(event["type"] == "started")

    assert scripted.completion(scripted.start("held", heartbeat_timeout=0.3))["status"] == "cancelled"


def test_an_unknown_task_fails_its_run_and_suggests_the_nearest(scripted, jobs):
    done = scripted.completion(scripted.start("jobs"))

    assert (done["status"], done["error"]) == ("failed", 'task: "jobs" is unknown; did you mean "job"?')


def test_starts_that_cannot_be_read_are_dropped_and_stall_nothing(scripted):
    jobs = Jobs(scripted.url, concurrency=1)
    damaged = new_start(nominal_time="soon")
    nested = b"\x91" * 100_000 + b"\x01"
    scripted.send(b"\xc1", b"", nested, [1], {"type": "start"}, new_start(run_id="x"), damaged)
    scripted.send(b"\xff{", encoding="json")
    sound = scripted.start()

    with serving(jobs.worker):
        scripted.completion(sound)

    assert jobs.began == [sound]
    assert "the start cannot be read" in scripted.completion(damaged["run_id"])["error"]
    assert scripted.depth() == (0, 0)


def test_a_full_worker_leaves_the_other_starts_in_the_queue(scripted):
    jobs = Jobs(scripted.url, concurrency=2)
    run_ids = [scripted.start("held") for _ in range(7)]

    with serving(jobs.worker):
        jobs.wait_until_begun(2)
        # Neither running start comes back as the worker lets go, so both were acknowledged.
        until(lambda: scripted.depth() == (5, 0), what="the worker to let go")
        assert len(jobs.began) == 2
        jobs.release.set()
        scripted.wait_for("completed", count=7)

    assert sorted(jobs.began) == run_ids


def test_a_busy_queue_does_not_starve_another(scripted):
    scripted.declare_queue("quiet")
    scripted.send(*(new_start() for _ in range(500)))
    quiet = scripted.start(queue="quiet")
    jobs = Jobs(scripted.url, queues=["default", "quiet"], concurrency=1)

    with serving(jobs.worker):
        scripted.completion(quiet)

    assert jobs.began.index(quiet) < 400


def test_a_worker_waits_for_a_node_and_for_each_queue_and_says_so_once(broker_url, caplog):
    jobs = Jobs(broker_url, queues=["late", "default"])

    with serving(jobs.worker):
        until(lambda: "no Dueline node has set up" in caplog.text)
        with ScriptedNode(broker_url) as scripted:
            scripted.completion(scripted.start())
            scripted.declare_queue("late")
            scripted.completion(scripted.start(queue="late"))

    assert caplog.text.count("no Dueline node has set up") == 1
    assert caplog.text.count("waiting for the queue late") == 1


def test_completions_outlast_an_outage_and_then_go_in_lists_within_the_body_limit(scripted):
    with CuttableProxy(scripted.url) as proxy:
        jobs = Jobs(proxy.url, concurrency=20)
        with serving(jobs.worker):
            scripted.send(*(new_start("held", input="x" * 250_000) for _ in range(20)))
            jobs.wait_until_begun(20)
            proxy.cut()
            jobs.release.set()
            until(lambda: proxy.turned_away >= 3)
            assert scripted.seen("completed") == []
            proxy.mend()
            done = scripted.wait_for("completed", count=20)

    assert {(event["status"], len(event["result"])) for event in done} == {("succeeded", 250_000)}
    sizes = [size for size, items in scripted.messages if items[0]["type"] == "completed"]
    assert len(sizes) < 20
    assert max(sizes) <= MAX_BODY_BYTES


def test_a_claim_whose_reply_an_outage_took_is_repeated_unchanged(scripted):
    with CuttableProxy(scripted.url) as proxy:
        jobs = Jobs(proxy.url)
        scripted.answer = lambda event: None
        with serving(jobs.worker):
            run_id = scripted.start("held")
            first = scripted.wait_for("started")[0]["claim"]
            proxy.cut()
            scripted.answer = lambda event: proceed(event.get("claim", first) == first)
            proxy.mend()
            jobs.wait_until_begun()
            jobs.release.set()
            assert scripted.completion(run_id)["status"] == "succeeded"

    assert jobs.began == [run_id]


def test_draining_finishes_runs_and_takes_no_more(scripted):
    jobs = Jobs(scripted.url)
    with serving(jobs.worker) as thread:
        run_id = scripted.start("held")
        jobs.wait_until_begun()
        jobs.worker.stop()
        until(lambda: scripted.depth().consumers == 0)
        scripted.start()
        jobs.release.set()
        thread.join(PATIENCE_SECONDS)

    assert scripted.completion(run_id)["status"] == "succeeded"
    assert scripted.depth() == (1, 0)


def test_the_drain_time_out_cancels_runs_even_one_that_will_not_stop(scripted, monkeypatch):
    monkeypatch.setattr("dueline.sdk.worker.runtime._CANCEL_SECONDS", 0.2)
    jobs = Jobs(scripted.url, drain_seconds=0.1)
    jobs.worker.task("deaf")(lambda ctx: jobs.began.append(ctx.run_id) or jobs.release.wait(600))

    with serving(jobs.worker) as thread:
        run_ids = [scripted.start("held"), scripted.start("deaf")]
        jobs.wait_until_begun(2)
        jobs.worker.stop()
        until(lambda: not thread.is_alive())
    jobs.release.set()

    assert [(done["status"], done["error"]) for done in map(scripted.completion, run_ids)] == [
        ("failed", "the worker was stopped"),
        ("failed", "the worker was stopped: the task did not end when it was asked to"),
    ]


def test_a_stopped_worker_gives_back_a_start_whose_claim_has_no_answer(scripted, monkeypatch):
    monkeypatch.setattr("dueline.sdk.worker.runtime._CANCEL_SECONDS", 0.1)
    scripted.answer = lambda event: None

    with serving(Jobs(scripted.url).worker):
        scripted.start()
        scripted.wait_for("started")

    until(lambda: scripted.depth() == (1, 0))
    assert scripted.seen("completed") == []


def test_cancelling_serve_reports_a_task_that_shares_its_loop_as_failed(scripted):
    worker = Worker(scripted.url)
    run_id = scripted.start()

    async def main():
        began = asyncio.Future()

        @worker.task
        async def job(ctx):
            began.set_result(asyncio.get_running_loop())
            await asyncio.Event().wait()

        serve = asyncio.create_task(worker.serve(share_loop=True))
        assert await began is asyncio.get_running_loop()
        serve.cancel()
        with pytest.raises(asyncio.CancelledError):
            await serve

    asyncio.run(main())
    assert scripted.completion(run_id)["status"] == "failed"


def test_a_refusal_at_the_outset_ends_the_worker(broker_url):
    worker = Jobs(broker_url + "-missing").worker

    with pytest.raises(BrokerError, match="-missing"):
        asyncio.run(worker.serve())
