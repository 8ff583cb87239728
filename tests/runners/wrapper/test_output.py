"""Under `ping`, a job's output goes where it would have gone, and a copy goes to Dueline."""

import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from dueline.messages.logs import DEFAULT_LOG_BYTES
from dueline.messages.replies import success
from tests.cli.helpers import finish, run, started
from tests.sdk.helpers import PATIENCE_SECONDS, is_alive, log_text, pids_in
from tests.support.waiting import until

RUN_ID = "default/backup@2030-01-01T00:00:00Z"
# The part of `ping` that runs the command, which starts quicker than the whole. It saves the copy.
WRAPPER = """
import os, sys
from dueline.runners.wrapper.wrapped_command import WrappedCommand

command = WrappedCommand(["sh", "-c", sys.argv[1]], os.environ, copies_output=True)
status = command.wait().status
with open("copy", "w") as copy:
    copy.writelines(f"<{skipped}>" * bool(skipped) + text for skipped, text in command.relay.read_copy())
sys.exit(status)
"""


def wrapped(script, redirections="", **options):
    command = ["sh", "-c", f'exec "$@" {redirections}', "sh", sys.executable, "-c", WRAPPER, script]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options)


def outcome(process):
    with process:
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    return process.returncode, output, errors, Path("copy").read_text()


@pytest.fixture
def answering(scripted, monkeypatch):
    monkeypatch.setenv("DUELINE_BROKER", scripted.url)
    monkeypatch.setenv("DUELINE_WAIT", "25s")
    scripted.answer = lambda event: success({"run_id": RUN_ID, "proceed": True})
    return scripted


def test_output_is_sent_while_the_job_runs_and_passed_on_unchanged(answering):
    answering.take_logs()
    with started("ping", "backup", "--", "sh", "-c", "echo out; read line; echo err >&2; exit 3") as process:
        answering.wait_for("log")
        assert finish(process) == (3, "out\n", "err\n")

    chunks = until(lambda: (seen := answering.seen("log"))[-1].get("end") and seen)
    assert log_text(chunks) == "out\nerr\n"
    assert {chunk["start_time"] for chunk in chunks} == {answering.seen("started")[0]["time"]}
    assert {chunk.get("run_id") or chunk["schedule"] for chunk in chunks} <= {RUN_ID, "backup"}


def test_a_failure_is_reported_with_its_last_whole_lines_unless_logs_are_off(answering):
    script = "seq 100000 105000; echo no space >&2; exit 2"
    assert run("ping", "backup", "--", "sh", "-c", f"exec >&2; {script}")[0] == 2
    assert run("ping", "backup", "--no-logs", "--", "sh", "-c", script)[0] == 2

    answering.wait_for("completed", count=2)
    quoted, bare = (event["result"] for event in answering.seen("completed"))
    assert quoted["output"].splitlines() == [*map(str, range(104418, 105001)), "no space"]
    assert bare == {"exit_code": 2}


def test_a_node_without_logs_adds_nothing_to_crons_mail_and_no_logs_leaves_the_output_alone(answering):
    status, output, errors = run("ping", "backup", "--json", "--", "echo", "hello")
    own, summary = output.splitlines()
    assert (status, own, errors) == (0, "hello", "")
    assert "output is not being kept" in summary

    with open("out", "w") as file:
        result = run(
            "ping", "backup", "--no-logs", "--", "sh", "-c", "echo hello; test -f /dev/stdout", stdout=file
        )
    assert result == (0, None, "")
    answering.wait_for("completed", count=2)


def test_streams_that_go_to_one_place_keep_their_order_and_their_bytes():
    process = wrapped(r"for n in $(seq 200); do echo a; echo b >&2; done; printf '\377\303'", "2>&1")

    assert outcome(process) == (0, b"a\nb\n" * 200 + b"\xff\xc3", b"", "a\nb\n" * 200 + "\ufffd\ufffd")


def test_a_flood_does_not_wait_for_ping_and_its_copy_keeps_both_ends():
    status, output, _, copy = outcome(wrapped("echo first; head -c 40000000 /dev/zero; echo last"))

    assert (status, len(output)) == (0, 40_000_011)
    assert (copy[:6], copy[-5:]) == ("first\n", "last\n")
    assert len(copy) < 2 * DEFAULT_LOG_BYTES


@pytest.mark.parametrize(
    ("redirections", "expected"),
    [(">&- <&-", (1, b"", b"err\n", "err\n")), ("2>&-", (0, b"out\n", b"", "out\n"))],
)
def test_a_closed_stream_stays_closed(redirections, expected):
    assert outcome(wrapped("(echo err >&2); echo out 2>/dev/null", redirections)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(("redirections", "status"), [(">/dev/full", 1), (">/dev/full 2>&1", 0)])
def test_a_full_disk_does_not_kill_the_job_but_lost_data_is_no_success(redirections, status):
    result = outcome(wrapped("seq 50000 && echo done", redirections))

    assert (result[0], result[3][-5:]) == (status, "done\n")


def test_a_reader_that_leaves_ends_the_job_with_sigpipe():
    with wrapped("exec yes") as process:
        process.stdout.close()
        assert process.wait(PATIENCE_SECONDS) == 128 + signal.SIGPIPE


def test_a_reader_that_stalls_does_not_keep_a_stopped_job_from_ending():
    with wrapped("head -c 100000 /dev/zero; echo $$ > pids; exec yes") as process:
        pids_in(Path("pids"), 1)
        process.terminate()
        # The test's wrapper goes on to wait for the copy, which `ping` does only for --wait.
        until(Path("copy").exists)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_daemon_or_a_job_that_outlives_ping_writes_on_and_the_relay_then_ends(is_killed):
    os.mkfifo("gate")
    with wrapped("(read line < gate; echo later) & echo $! > pids" + "; wait" * is_killed) as process:
        [daemon] = pids_in(Path("pids"), 1)
        if is_killed:
            process.kill()
        assert process.wait(PATIENCE_SECONDS) == -9 * is_killed
        assert is_alive(daemon)
        Path("gate").write_text("\n")
        assert process.communicate(timeout=PATIENCE_SECONDS) == (b"later\n", b"")


def test_a_daemon_that_let_go_of_standard_output_does_not_hold_its_reader():
    os.mkfifo("gate")
    with wrapped("echo hello; cat gate > /dev/null &") as process:
        assert process.stdout.read() == b"hello\n"
        Path("gate").write_text("")


def test_a_terminal_stays_a_terminal_of_the_same_size():
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (31, 97))
    script = "test -t 1 && stty size <&2; until [ \"$(stty size <&2)\" = '40 120' ]; do sleep 0.02; done"
    with wrapped(script, stdout=device, stderr=device) as process, open(screen, "rb") as shown:
        assert shown.readline() == b"31 97\r\n"
        termios.tcsetwinsize(device, (40, 120))
        process.send_signal(signal.SIGWINCH)
        assert outcome(process) == (0, None, None, "31 97\n")
    os.close(device)
