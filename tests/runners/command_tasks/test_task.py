"""Commands as tasks: their environment, their result and their processes. No broker is needed."""

import errno
import functools
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dueline.definitions.schedule_file import load_schedule_file
from dueline.definitions.task_reader import CommandTask
from dueline.messages.starts import Start
from dueline.messages.values import unpack_value
from dueline.runners.command_tasks.guard import Guard
from dueline.runners.command_tasks.process_tree import kill_tree
from dueline.runners.command_tasks.spawn import Program
from dueline.runners.command_tasks.task import run_command
from dueline.runners.command_tasks.worker import command_worker
from dueline.runners.last_output import last_lines
from dueline.sdk.context import WorkerLink
from dueline.sdk.testing import run_task
from dueline.sdk.worker.execution import launch
from tests.sdk.helpers import PATIENCE_SECONDS, is_alive, pids_in
from tests.support.waiting import until


@pytest.fixture
def command(tmp_path):
    with Guard() as guard:

        def make(command, grace_seconds=600, **settings):
            task = CommandTask(command=command, **{"cwd": tmp_path} | settings)
            return functools.partial(run_command, Program(task), guard, grace_seconds)

        yield make


def launched(task):
    times = dict.fromkeys(("nominal_time", "actual_time", "desired_time"), datetime.now(UTC))
    link, outcome = WorkerLink(print, print), Future()
    launch(
        task,
        Start(run_id="r", namespace="n", schedule="s", task="t", **times),
        link,
        None,
        outcome.set_result,
    )
    return link, outcome


def variables(command, tmp_path, **fields):
    script = "import json, os; json.dump(dict(os.environ), open('env.json', 'w'))"
    outcome = run_task(command((sys.executable, "-c", script), env={"REGION": "eu"}), **fields)
    assert outcome.status == "succeeded", outcome
    return json.loads((tmp_path / "env.json").read_text())


def test_a_list_is_run_directly_and_a_string_through_the_shell(command):
    assert run_task(command(("echo", "$REGION"), env={"REGION": "eu"})).result["output"] == "$REGION\n"
    assert run_task(command("echo $REGION; echo b >&2", env={"REGION": "eu"})).result == {
        "exit_code": 0,
        "output": "eu\nb\n",
    }


def test_the_starts_fields_are_variables(command, tmp_path, monkeypatch):
    monkeypatch.setenv("DUELINE_RUN_INPUT_FILE", "of some other run")
    fields = {"schedule": "s", "task": "t", "input": {"é": [1, "\0"]}, "last_failure": "a\0b", "timeout": 1.5}

    found = variables(command, tmp_path, nominal_time=datetime(2030, 1, 2, tzinfo=UTC), **fields)

    assert (found["REGION"], found["PATH"]) == ("eu", os.environ["PATH"])
    assert {name[12:]: value for name, value in found.items() if name.startswith("DUELINE_RUN_")} == {
        "ID": "default/s@2030-01-02T00:00:00Z",
        "TRY_NUMBER": "1",
        "NAMESPACE": "default",
        "SCHEDULE": "s",
        "TASK": "t",
        "INPUT": '{"é":[1,"\\u0000"]}',
        "NOMINAL_TIME": "2030-01-02T00:00:00Z",
        "PREVIOUS_NOMINAL_TIME": "",
        "TIMEZONE": "UTC",
        "ACTUAL_TIME": "2030-01-02T00:00:00Z",
        "DESIRED_TIME": "2030-01-02T00:00:00Z",
        "ATTEMPT": "1",
        "MANUAL": "false",
        "EXPIRES_AT": "",
        "TIMEOUT": "1.5",
        "HEARTBEAT_TIMEOUT": "60",
        "LAST_RESULT": "null",
        "LAST_FAILURE": "a\ufffdb",
    }


def test_an_input_too_large_for_a_variable_is_in_a_file_for_the_length_of_the_run(command):
    script = 'echo ${DUELINE_RUN_INPUT-unset} $(wc -c < "$DUELINE_RUN_INPUT_FILE") $DUELINE_RUN_INPUT_FILE'

    variable, size, path = run_task(command(script), input="x" * 200_000).result["output"].split()

    assert (variable, size) == ("unset", "200002")
    assert not Path(path).exists()


def test_only_the_end_of_the_output_is_kept(command):
    output = run_task(command(r"yes | head -c 20000000; printf '\377the end'")).result["output"]

    assert output == "y\n" * 2043 + "\ufffdthe end"


def test_the_log_has_all_of_the_output_with_no_character_broken_by_a_read(command):
    outcome = run_task(command(r"yes €€ | head -n 100000; printf 'err\342' >&2"))

    assert outcome.logs == "€€\n" * 100_000 + "err\ufffd"


def test_the_result_and_the_error_hold_whole_lines(command):
    outcome = run_task(command("seq -f 'line %g of the job' 5000; exit 1"))
    lines = [f"line {number} of the job" for number in range(1, 5001)]

    assert outcome.result["output"].splitlines() == lines[-195:]
    assert outcome.error == "exited with status 1: " + "\n".join(lines[-47:])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("one\ntwo\n", "one\ntwo\n"),
        ("zero\none\ntwo\n", "one\ntwo\n"),
        ("zero\nthree\ntwo\n", "two\n"),
        ("10 %\r50 %\r99 %", "99 %"),
        ("ééééééé", "…éé"),
        ("a long line\n\n", "…ine\n\n"),
    ],
)
def test_a_line_is_cut_only_if_it_is_the_last_and_does_not_fit(text, kept):
    assert last_lines(text, 8) == kept


@pytest.mark.parametrize(
    ("script", "exit_code", "error"),
    [
        ("echo disk full >&2; exit 3", 3, "exited with status 3: disk full"),
        (r"printf '\033[31mdisk full\033[0m'; exit 3", 3, "exited with status 3: disk full"),
        ("exec >&- 2>&-; exit 1", 1, "exited with status 1"),
        ("kill -KILL $$", 137, "was killed by SIGKILL"),
    ],
)
def test_a_failure_names_the_exit_status_and_the_last_output(command, script, exit_code, error):
    outcome = run_task(command(script))

    assert (outcome.status, outcome.error, outcome.result["exit_code"]) == ("failed", error, exit_code)


def test_a_command_that_cannot_start_says_what_is_missing(command, tmp_path):
    assert "could not be started" in run_task(command(("./nothing",))).error
    assert str(tmp_path / "gone") in run_task(command("true", cwd=tmp_path / "gone")).error
    assert str(tmp_path / "gone") in run_task(command(("./job",), cwd=tmp_path / "gone")).error
    (tmp_path / "job").touch()
    assert "could not be started: [Errno 13] Permission denied" in run_task(command(("./job",))).error


def test_a_list_gets_its_own_path_variables_of_any_name_and_no_input(command, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "job").symlink_to(sys.executable)
    script = "import os; print(os.environ['app.mode'], os.path.samestat(os.fstat(0), os.stat(os.devnull)))"

    outcome = run_task(command(("job", "-Sc", script), env={"PATH": "bin", "app.mode": "a b"}))

    assert outcome.result["output"] == "a b True\n"


KILLED_AS_IT_STARTS_A_COMMAND = """
import json, os, pathlib, signal, subprocess, sys, time
from dueline.definitions.task_reader import CommandTask
from dueline.runners.command_tasks.guard import Guard
from dueline.runners.command_tasks.spawn import Program

command, is_marked = json.loads(sys.argv[1])

def start_and_die(arguments, popen=subprocess.Popen, **options):
    daemon.stdin.write(b"\\n")
    print(int(daemon.stdout.readline()), flush=True)
    if arguments[0] == "/bin/sh":
        # The shell is slow to begin, so the worker is long dead by then.
        arguments = ["sh", "-c", 'sleep 0.2; exec "$@"', "sh", *arguments]
    pid = popen(arguments, **options).pid
    while arguments[0] != "sh" and pathlib.Path(f"/proc/{pid}/comm").read_text() != "sleep\\n":
        os.sched_yield()  # until it has dropped what it can of its mark
    print(pid, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

with Guard() as guard:
    # It opens a session of its own while the command starts.
    script = "input(); import subprocess as s; job = s.Popen(['sleep', '600'], start_new_session=True)"
    script += "; print(job.pid, flush=True); job.wait()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    daemon = subprocess.Popen([sys.executable, "-Sc", script], start_new_session=True, **pipes)
    time.sleep(2 / os.sysconf("SC_CLK_TCK"))  # so that this daemon is older by the kernel's clock
    guard.mark = guard.mark if is_marked else None
    subprocess.Popen = start_and_die
    Program(CommandTask(command=command, cwd=pathlib.Path.cwd())).spawn({}, guard)
"""
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows the mark")


@pytest.mark.parametrize(
    ("command", "is_marked"),
    [
        ("exec sleep 600", True),
        (["sleep", "600"], False),
        pytest.param(["sleep", "600"], True, marks=only_on_linux),
        pytest.param(["env", "-i", "sleep", "600"], True, marks=only_on_linux),
        pytest.param(["prlimit", "--locks=5", "sleep", "600"], True, marks=only_on_linux),
    ],
)
def test_a_command_is_killed_even_if_its_worker_dies_while_starting_it(command, is_marked):
    program = [sys.executable, "-c", KILLED_AS_IT_STARTS_A_COMMAND, json.dumps([command, is_marked])]
    with subprocess.Popen(program, stdout=subprocess.PIPE) as worker:
        daemons_job, leader = int(worker.stdout.readline()), int(worker.stdout.readline())

    try:
        until(lambda: not is_alive(leader))
        assert is_alive(daemons_job)
    finally:
        kill_tree(daemons_job, leader)


def test_a_program_that_cannot_run_gives_way_to_the_next_on_the_path(command, tmp_path):
    for folder, interpreter in (("stale", "/gone/sh"), ("sound", "/bin/sh")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "job").write_text(f"#!{interpreter}\necho {folder}\n")
        (tmp_path / folder / "job").chmod(0o755)

    assert run_task(command(("job",), env={"PATH": "stale:sound"})).result["output"] == "sound\n"


def test_a_list_runs_alike_where_no_mark_can_be_set(tmp_path):
    with Guard() as guard:
        guard.mark = None

        def run(*command):
            task = CommandTask(command=command, cwd=tmp_path, env={"app.mode": "a b"})
            return run_task(functools.partial(run_command, Program(task), guard, 600))

        assert run("printenv", "app.mode").result["output"] == "a b\n"
        assert "could not be started: [Errno 2]" in run("./nothing").error


def test_a_string_has_no_input_no_arguments_and_its_own_line_numbers(command):
    outcome = run_task(command('cat; echo "$0" $# $?\nno-such-program'))

    assert re.fullmatch(r"/bin/sh 0 0\n/bin/sh: (line )?2: no-such-program: .*\n", outcome.result["output"])
    assert outcome.result["exit_code"] == 127


def test_a_programs_own_status_127_is_not_taken_for_a_missing_program(command):
    assert run_task(command(("sh", "-c", "exit 127"))).error == "exited with status 127"


def test_output_is_whole_when_it_goes_on_after_the_first_moment(command):
    assert run_task(command(r"printf 'a\342\202'; sleep 0.1; printf '\254b'")).logs == "a€b"


def test_a_command_waits_for_a_process_or_a_descriptor_to_be_free(command, monkeypatch):
    shortages, popen = [errno.EMFILE, errno.EAGAIN], subprocess.Popen

    def short_at_first(*arguments, **options):
        if shortages:
            raise OSError(shortages.pop(), "none left")
        return popen(*arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", short_at_first)
    monkeypatch.setattr("dueline.runners.command_tasks.task._SHORTAGE_WAIT_SECONDS", 0)
    assert run_task(command("true")).status == "succeeded"


def test_a_quiet_command_is_not_polled(command, tmp_path, monkeypatch):
    looks, poll = [], subprocess.Popen.poll
    monkeypatch.setattr(subprocess.Popen, "poll", lambda process: looks.append(process.args) or poll(process))
    assert run_task(command("sleep 0.3")).status == "succeeded"
    assert [arguments for arguments in looks if arguments[0] != sys.executable] == []  # that is the guard


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_commands_that_are_killed_together_share_their_readings_of_the_processes(monkeypatch):
    processes = [subprocess.Popen(["sleep", "600"], start_new_session=True) for _ in range(30)]
    readings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: readings.append(path) or listdir(path))
    monkeypatch.setattr("dueline.runners.command_tasks.process_tree._KILL_SECONDS", 0)

    kill_tree(*(process.pid for process in processes))

    assert ({process.wait() for process in processes}, readings) == ({-9}, ["/proc"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_command_that_leaves_nothing_behind_needs_no_reading_of_the_processes(command, monkeypatch):
    readings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: readings.append(path) or listdir(path))

    _, outcome = launched(command(("true",)))

    assert (outcome.result().status, readings) == ("succeeded", [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_silent_child_in_a_group_of_its_own_does_not_outlive_its_run(command):
    script = (
        "from subprocess import *\n"
        "print(Popen(['sleep', '600'], process_group=0, stdout=DEVNULL, stderr=DEVNULL).pid)"
    )

    _, outcome = launched(command((sys.executable, "-Sc", script)))

    assert not is_alive(int(unpack_value(outcome.result().result)["output"]))


def test_no_child_outlives_its_run(command, tmp_path):
    assert run_task(command("sleep 600 & echo $! > pids")).status == "succeeded"

    assert not is_alive(*pids_in(tmp_path / "pids", 1))


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("timeout"), reason="needs /proc and timeout")
def test_a_child_that_made_its_own_process_group_is_stopped_too(command, tmp_path):
    link, outcome = launched(command("timeout 600 sh -c 'echo $$ > pids; exec sleep 600'; true"))
    [pid] = pids_in(tmp_path / "pids", 1)

    link.request_stop("cancel")

    assert outcome.result().status == "cancelled"
    assert not is_alive(pid)


def test_a_child_has_the_grace_to_clean_up_after_its_shell_has_died(command, tmp_path):
    child = "trap 'sleep 0.3; echo cleaned up; exit' TERM; echo $$ > pids; while :; do sleep 0.05; done"
    (tmp_path / "child.sh").write_text(child)
    link, outcome = launched(command("sh child.sh; true"))
    pids_in(tmp_path / "pids", 1)

    link.request_stop("cancel")

    assert outcome.result().status == "cancelled"
    assert unpack_value(outcome.result().result)["output"].endswith("cleaned up\n")


STUBBORN = "trap 'touch asked' TERM; echo $$ > pids; while :; do sleep 0.05; done"


def test_a_command_that_ignores_sigterm_is_killed_after_the_grace(command, tmp_path):
    link, outcome = launched(command(STUBBORN, grace_seconds=0.2))
    pids_in(tmp_path / "pids", 1)

    link.request_stop("cancel")

    assert outcome.result().status == "cancelled"
    assert unpack_value(outcome.result().result)["exit_code"] == 137


@pytest.mark.parametrize("cancel_first", [False, True])
def test_terminate_kills_at_once(command, tmp_path, cancel_first):
    link, outcome = launched(command(STUBBORN))
    pids_in(tmp_path / "pids", 1)
    if cancel_first:
        link.request_stop("cancel")
        until((tmp_path / "asked").exists)

    link.request_stop("terminate")

    assert outcome.result().status == "terminated"
    assert (tmp_path / "asked").exists() == cancel_first


@pytest.mark.parametrize(
    ("task_queue", "schedules", "queues"),
    [
        ("own", {"a": {"task": "t", "queue": "named"}}, ["own"]),
        (None, {"a": {"task": "t", "queue": "one"}, "t": {"queue": "two"}}, ["one", "two"]),
        (None, {"a": {"queue": "of-another-task"}}, ["default"]),
    ],
)
def test_a_task_takes_its_own_queue_or_its_schedules_or_the_default(tmp_path, task_queue, schedules, queues):
    path = tmp_path / "jobs.json"
    path.write_text(
        json.dumps({"schedules": schedules, "tasks": {"t": {"command": "true", "queue": task_queue}}})
    )

    assert command_worker(load_schedule_file(path), None).queues == queues


def test_a_guard_that_was_killed_is_replaced_and_told_of_the_commands_still_running(tmp_path):
    program = Program(CommandTask(command="echo $$ >> pids; exec sleep 600", cwd=tmp_path))
    with ExitStack() as stack:
        with Guard() as guard:
            first = stack.enter_context(program.spawn({}, guard))
            stack.callback(first.kill)
            pids_in(tmp_path / "pids", 1)
            with guard._lock:
                guard._process.kill()
                guard._process.wait()
                os.set_blocking(guard._reading_end, False)
                with suppress(BlockingIOError):  # as if it had read all but the end of a line
                    os.read(guard._reading_end, 100)
                os.set_blocking(guard._reading_end, True)
                guard._pipe.write(b"\n")
            second = stack.enter_context(program.spawn({}, guard))
            stack.callback(second.kill)

        assert [sleeper.wait(PATIENCE_SECONDS) for sleeper in (first, second)] == [-9, -9]


def test_a_killed_guard_is_replaced_though_no_command_starts_or_ends(tmp_path):
    program = Program(CommandTask(command=("sleep", "600"), cwd=tmp_path))
    with ExitStack() as stack:
        with Guard() as guard:
            sleeper = stack.enter_context(program.spawn({}, guard))
            stack.callback(sleeper.kill)
            killed = guard._process
            killed.kill()
            until(lambda: guard._process is not killed)

        assert sleeper.wait(PATIENCE_SECONDS) == -9


def test_killed_guards_are_replaced_when_the_machine_has_no_thread_to_spare(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    program, sleepers = Program(CommandTask(command=("sleep", "600"), cwd=tmp_path)), []
    with ExitStack() as stack:
        with monkeypatch.context() as patch:
            patch.setattr("threading.Thread.start", refuse)
            with Guard() as guard:
                for _ in range(3):
                    guard._process.kill()
                    os.waitid(os.P_PID, guard._process.pid, os.WEXITED | os.WNOWAIT)
                    sleepers.append(stack.enter_context(program.spawn({}, guard)))
                    stack.callback(sleepers[-1].kill)

        assert [sleeper.wait(PATIENCE_SECONDS) for sleeper in sleepers] == [-9] * 3
