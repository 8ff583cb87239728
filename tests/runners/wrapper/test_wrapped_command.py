"""Whatever is wrong with Dueline, the command of `ping` or `step` runs as if they were not there."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.cli.helpers import dead_broker, finish, run, started
from tests.sdk.helpers import DUELINE, PATIENCE_SECONDS

JOB = ("--", "sh", "-c", "cat; echo oops >&2; exit 7")


@pytest.fixture(autouse=True)
def _inside_a_run(_own_folder_and_settings, monkeypatch):
    monkeypatch.setenv("DUELINE_RUN_ID", "default/s@2030-01-01T00:00:00Z")


def warning_after_the_job(result):
    status, output, errors = result
    assert (status, output) == (7, "hello")
    own, warning = errors.splitlines()
    assert own == "oops"
    assert warning.startswith("dueline: warning: ")
    assert "s3cret" not in warning
    return warning


@pytest.mark.parametrize(("wrapper", "hangs"), [("ping", True), ("ping", False), ("step", True)])
def test_a_dead_broker_costs_a_warning(wrapper, hangs):
    with dead_broker(hangs=hangs) as url:
        result = run(wrapper, "x", "--broker", url, "--wait", "0.5", *JOB, stdin="hello")
    assert "was not reported" in warning_after_the_job(result)


def test_the_command_does_not_wait_for_a_broker_that_hangs():
    with (
        dead_broker(hangs=True) as url,
        started("ping", "x", "--broker", url, "--wait", "1h", "--", "echo", "ran") as process,
    ):
        assert process.stdout.readline() == "ran\n"
        assert process.poll() is None


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("ping", "x"), "--broker or --server: is required"),
        (("step", "x", "--broker", "http://user:s3cret@x"), "must begin with amqp://"),
        (("ping", "x", "--namespace", "a/b"), "namespace: expected"),
        (("step", "\x1b"), "step: expected"),
    ],
)
def test_a_mistake_costs_a_warning_and_no_wait(arguments, problem):
    assert problem in warning_after_the_job(run(*arguments, "--wait", "1h", *JOB, stdin="hello"))


def test_a_refused_login_costs_a_warning_and_no_wait(rabbitmq):
    url = f"amqp://nobody:s3cret@{urlsplit(rabbitmq.url).netloc.rpartition('@')[2]}"
    result = run("ping", "x", "--broker", url, "--wait", "1h", *JOB, stdin="hello")
    assert "refused" in warning_after_the_job(result)


def test_bad_settings_and_no_enclosing_run_do_not_stop_a_step(monkeypatch):
    monkeypatch.delenv("DUELINE_RUN_ID")
    monkeypatch.setenv("DUELINE_WAIT", "soon")
    monkeypatch.setenv("DUELINE_JSON", "perhaps")
    status, output, errors = run("step", "x", *JOB, stdin="hello")
    assert (status, output) == (7, "hello")
    assert "--wait: expected a duration" in errors
    assert "not inside a command" in errors


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["./missing"], 127),
        (["./not-runnable"], 126),
        (["./no-first-line"], 5),
        (["sh", "-c", "kill -9 $$"], 137),
    ],
)
def test_the_exit_status_is_a_shells(command, status):
    Path("not-runnable").touch()
    Path("no-first-line").write_text("exit 5")
    Path("no-first-line").chmod(0o700)
    assert run("ping", "x", "--", *command)[0] == status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_passed_on_and_the_command_decides(number):
    script = f"trap 'exit 9' {number.name[3:]}; echo ready; while :; do sleep 0.05; done"
    hear_it = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with started("step", "x", "--", "sh", "-c", script, **hear_it) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert finish(process)[0] == 9


# The kernel may give a signal to any thread, such as the one that reports.
SIGNALLED_ELSEWHERE = """
import os, signal, sys, threading
from dueline.runners.wrapper.wrapped_command import WrappedCommand

def take_the_signal():
    sys.stdin.readline()
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

command = WrappedCommand(sys.argv[1:], os.environ)
threading.Thread(target=take_the_signal).start()
sys.exit(command.wait().status)
"""


def test_a_signal_that_another_thread_receives_is_passed_on():
    script = "trap 'exit 9' TERM; echo ready; while kill -0 $PPID; do sleep 0.05; done"
    command = [sys.executable, "-c", SIGNALLED_ELSEWHERE, "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            process.stdin.close()
            assert process.wait(PATIENCE_SECONDS) == 9
        finally:
            process.kill()


def test_the_end_of_the_command_is_noticed_when_its_signal_was_blocked():
    blocked = {"preexec_fn": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])}
    assert run("ping", "x", "--", sys.executable, "-c", "exit(4)", **blocked)[0] == 4


def test_ignored_signals_and_open_files_are_inherited():
    def as_under_nohup():
        for number in (signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    with open("extra", "w") as extra:
        script = f"import os; os.kill(os.getpid(), 1); os.write({extra.fileno()}, b'alive'); exit(4)"
        options = {"preexec_fn": as_under_nohup, "pass_fds": [extra.fileno()]}
        assert run("ping", "x", "--", sys.executable, "-c", script, **options)[0] == 4
    assert Path("extra").read_text() == "alive"


# On a busy machine, the command can be well under way before the wrapper learns that it has started.
SLOW_TO_LEARN = """
import os, signal, subprocess, sys
from dueline.runners.wrapper.wrapped_command import WrappedCommand

class SlowPopen(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.write(1, b"slow")
        signal.sigwait([signal.SIGTERM])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        signal.raise_signal(signal.SIGTERM)

subprocess.Popen = SlowPopen
sys.exit(WrappedCommand(sys.argv[1:], os.environ).wait().status)
"""


@pytest.mark.parametrize(
    ("wrapper", "awaited"),
    [
        ([*DUELINE, "ping", "x", "--"], [b"got it"]),
        ([sys.executable, "-c", SLOW_TO_LEARN], [b"got it", b"slow"]),
    ],
    ids=["running", "starting"],
)
def test_the_command_has_the_terminal_and_ctrl_c_is_not_passed_on_as_well(wrapper, awaited):
    # The terminal's own SIGINT would hide a second one, so only the wrapper is sent it here.
    script = "trap 'exit 1' INT; trap 'exit 9' TERM; read word; echo got $word; while :; do sleep 0.05; done"
    keyboard, terminal = pty.openpty()

    def log_in():
        os.login_tty(terminal)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*wrapper, "sh", "-c", script], preexec_fn=log_in) as process:
        try:
            os.write(keyboard, b"it\n")
            shown = b""
            while not all(sign in shown for sign in awaited):
                shown += os.read(keyboard, 100)
            process.send_signal(signal.SIGINT)
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 9
        finally:
            os.close(terminal)
            os.close(keyboard)


def test_nothing_heavy_is_imported_before_the_command_starts():
    script = """
import atexit, sys, dueline.cli.__main__ as entry
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
entry.main()
"""
    command = [sys.executable, "-c", script, "ping", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "dueline.cli.subcommands.ping_and_step" in loaded.split()
    assert {"dueline.sdk", "aio_pika", "rich", "structlog", "uvicorn"} & set(loaded.split()) == set()
