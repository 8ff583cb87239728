"""`dueline worker` as a process: its arguments, its signals and its children."""

import asyncio
import contextlib
import json
import os
import signal

import pytest
import typer
from typer.testing import CliRunner

from dueline.broker import topology
from dueline.broker.memory import MemoryTransport
from dueline.broker.transport import Outgoing
from dueline.cli.subcommands.worker import worker
from dueline.definitions.schedule_file import load_schedule_file
from dueline.messages import codec
from dueline.runners.command_tasks.worker import command_worker
from tests.sdk.helpers import DUELINE, PATIENCE_SECONDS, is_alive, pids_in, run_in_state, running
from tests.sdk.scripted_node import new_start, proceed
from tests.support.waiting import until

# Each try adds two lines to `pids`: its shell's and its child's.
FAMILY = "echo $$ >> pids; sleep 600 & echo $! >> pids; until [ -e release ]; do sleep 0.05; done"


@pytest.fixture
def start_worker(broker_url, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(command, *flags, **variables):
            (tmp_path / "jobs.json").write_text(json.dumps({"tasks": {"job": {"command": command}}}))
            arguments = (*DUELINE, "worker", tmp_path / "jobs.json", *flags)
            return stack.enter_context(running(*arguments, DUELINE_BROKER=broker_url, **variables))

        yield start


def test_a_killed_workers_command_dies_with_it_and_another_worker_retries_the_run(
    client, start_worker, tmp_path
):
    client.put_schedule("job", {"heartbeat_timeout": 2, "retry": {"tries": 5, "backoff": 0.1}})
    first = start_worker(FAMILY)
    run_id = client.trigger("job")
    pids = pids_in(tmp_path / "pids", 2)

    first.kill()
    until(lambda: not any(map(is_alive, pids)))
    (tmp_path / "release").touch()
    second = start_worker(FAMILY)

    run = run_in_state(client, run_id, "succeeded")
    assert run.worker.endswith(f":{second.pid}")
    assert run.earlier_tries[0].state == "lost"
    assert run.earlier_tries[0].worker.endswith(f":{first.pid}")


def test_every_way_to_stop_a_run_reaches_all_of_its_processes(client, start_worker, tmp_path):
    client.put_schedule("job", {})
    start_worker(FAMILY)
    ways = [
        (lambda run_id: client.trigger("job", overlap="cancel_other"), "cancelled", 143),
        (lambda run_id: client.trigger("job", overlap="terminate_other"), "terminated", 137),
        (lambda run_id: client.cancel_run(run_id), "cancelled", 143),
        (lambda run_id: client.cancel_run(run_id, terminate=True), "terminated", 137),
    ]
    successor = None
    for count, (stop, state, exit_code) in enumerate(ways, 1):
        run_id = successor or client.trigger("job")
        pids = pids_in(tmp_path / "pids", 2 * count)[-2:]
        assert all(map(is_alive, pids))

        successor = stop(run_id)

        assert run_in_state(client, run_id, state).result["exit_code"] == exit_code
        assert not any(map(is_alive, pids))


def test_sigterm_lets_a_command_finish(scripted, start_worker, tmp_path):
    process = start_worker(FAMILY, "--drain", "10m")
    run_id = scripted.start()
    pids_in(tmp_path / "pids", 2)

    process.terminate()
    until(lambda: scripted.depth().consumers == 0)
    (tmp_path / "release").touch()

    assert process.wait(PATIENCE_SECONDS) == 0
    assert scripted.completion(run_id)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("drain", "signals"),
    [("10m", [signal.SIGINT]), ("10m", [signal.SIGTERM, signal.SIGTERM]), ("0.1s", [signal.SIGTERM])],
    ids=["sigint", "second-signal", "drain-time-out"],
)
def test_a_stopped_worker_reports_its_runs_as_failed(scripted, start_worker, tmp_path, drain, signals):
    process = start_worker(FAMILY, DUELINE_DRAIN=drain)
    run_id = scripted.start()
    pids = pids_in(tmp_path / "pids", 2)

    for number in signals:
        process.send_signal(number)
        until(lambda: scripted.depth().consumers == 0)

    assert process.wait(PATIENCE_SECONDS) == 0
    assert not any(map(is_alive, pids))
    done = scripted.completion(run_id)
    assert (done["status"], done["error"]) == ("failed", "the worker was stopped")


def test_a_run_that_a_deploy_stops_is_retried_by_the_next_worker(client, start_worker, tmp_path):
    client.put_schedule("job", {"retry": {"tries": 2, "backoff": 0}})
    first = start_worker(f"echo going; {FAMILY}", "--drain", "0.1s")
    run_id = client.trigger("job")
    pids_in(tmp_path / "pids", 2)

    first.terminate()
    assert first.wait(PATIENCE_SECONDS) == 0
    (tmp_path / "release").touch()
    start_worker(f"echo unsent; {FAMILY}", "--no-logs")

    run = run_in_state(client, run_id, "succeeded", "cancelled")
    assert (run.state, [past.error for past in run.earlier_tries]) == (
        "succeeded",
        ["the worker was stopped"],
    )
    assert until(lambda: "".join(page.text for page in client.iter_log(run_id=run_id))) == "going\n"


@pytest.mark.parametrize(("flag", "is_raised"), [("-Sn", True), ("-n", False)])
def test_a_low_limit_on_open_files_fails_no_run(scripted, broker_url, tmp_path, capfd, flag, is_raised):
    os.mkfifo(tmp_path / "gate")
    command = "exec 3< gate; echo $$ >> pids; read line <&3; true"
    (tmp_path / "jobs.json").write_text(json.dumps({"tasks": {"job": {"command": command}}}))
    run_ids = [scripted.start() for _ in range(110)]
    limited = ("sh", "-c", f'ulimit {flag} 100; exec "$@"', "sh", *DUELINE)

    with (
        open(tmp_path / "gate", "r+b", buffering=0) as gate,
        running(
            *limited, "worker", tmp_path / "jobs.json", "--concurrency", 2_000, DUELINE_BROKER=broker_url
        ),
    ):
        pids_in(tmp_path / "pids", len(run_ids) if is_raised else 10)
        gate.write(b"\n" * len(run_ids))
        assert {scripted.completion(run_id)["status"] for run_id in run_ids} == {"succeeded"}
    assert ("`ulimit -n` is 100" in capfd.readouterr().err) is not is_raised


def test_flags_choose_the_queue_and_the_concurrency(scripted, start_worker, tmp_path):
    scripted.declare_queue("other")
    for queue in ("default", "other", "other", "other"):
        scripted.start(queue=queue)

    start_worker(FAMILY, "--queue", "other", "--concurrency", "2")

    pids_in(tmp_path / "pids", 4)
    until(lambda: scripted.depth("other") == (1, 0))
    assert scripted.depth("default") == (1, 0)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["jobs.toml"], "--broker: is required"),
        (["jobs.toml", "--broker", "http://127.0.0.1"], "must begin with amqp://"),
        (["jobs.toml", "--broker", "URL", "--queue", "a b"], "queue: expected"),
        (["jobs.toml", "--broker", "URL", "--drain", "soon"], "--drain: "),
        (["empty.toml", "--broker", "URL"], "empty.toml: has no tasks"),
        (["missing.toml"], "missing.toml"),
        (["missing:app"], 'there is no module "missing"'),
        (["some_app:app"], "is not a dueline.sdk.Worker; did you mean some_app:worker?"),
    ],
)
def test_bad_input_is_explained(arguments, error, rabbitmq, tmp_path, monkeypatch):
    (tmp_path / "jobs.toml").write_text('[tasks.job]\ncommand = "true"')
    (tmp_path / "empty.toml").write_text("[schedules.s]")
    (tmp_path / "some_app.py").write_text("from dueline.sdk import Worker\nworker = Worker()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("DUELINE_BROKER", raising=False)
    monkeypatch.setattr("dueline.cli.subcommands.worker.configure_logging", lambda *_, **__: None)
    app = typer.Typer()
    app.command()(worker)

    result = CliRunner().invoke(app, [rabbitmq.url if word == "URL" else word for word in arguments])

    assert result.exit_code == 2
    assert error in result.output


def test_a_command_worker_can_be_embedded_on_the_in_process_transport(tmp_path):
    (tmp_path / "jobs.toml").write_text('[tasks.job]\ncommand = "echo $DUELINE_RUN_INPUT"')

    async def main():
        transport, events = MemoryTransport(), asyncio.Queue()
        session = await transport.connect("test")
        await topology.declare_topology(session, shard_count=0)
        await topology.declare_work_queue(session, "default")
        await session.subscribe(topology.CALLBACK_QUEUE, events.put_nowait, 10)
        embedded = command_worker(load_schedule_file(tmp_path / "jobs.toml"), transport)
        serve = asyncio.create_task(embedded.serve())

        start = codec.encode(new_start(input=[1]), "json")
        await session.publish([Outgoing(topology.STARTS, "default", start)], 5)
        while (event := await events.get()).reply_to:
            verdict = codec.encode([proceed()], "json")
            reply = Outgoing(topology.DIRECT, event.reply_to, verdict, correlation_id=event.correlation_id)
            await session.publish([reply], 5)
        embedded.stop()
        await serve
        return codec.decode(event.body, "msgpack")

    [completion] = asyncio.run(main())
    assert completion["result"] == {"exit_code": 0, "output": "[1]\n"}


def test_sighup_reloads_the_tasks_and_leaves_runs_alone(client, start_worker, tmp_path, capfd):
    client.put_schedules({"job": {}, "added": {"queue": "other"}})
    process = start_worker(FAMILY)
    run_id = client.trigger("job")
    pids = pids_in(tmp_path / "pids", 2)

    (tmp_path / "jobs.json").write_text("{")
    process.send_signal(signal.SIGHUP)
    until(lambda: "kept the tasks as they were" in capfd.readouterr().err)
    (tmp_path / "jobs.json").write_text(
        json.dumps({"tasks": {"added": {"command": "true", "queue": "other"}}})
    )
    process.send_signal(signal.SIGHUP)
    run_in_state(client, client.trigger("added"), "succeeded")

    assert all(map(is_alive, pids))
    client.cancel_run(run_id)  # its queue is no longer the worker's
    assert run_in_state(client, run_id, "cancelled").worker.endswith(f":{process.pid}")
