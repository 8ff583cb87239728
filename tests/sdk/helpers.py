"""Waiting, and workers in threads and in processes."""

import asyncio
import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import pika

from tests.support.waiting import until

PATIENCE_SECONDS = 30


def find_run(client, run_id):
    return next(run for run in client.iter_runs() if run.run_id == run_id)


def run_in_state(client, run_id, *states):
    def check():
        run = find_run(client, run_id)
        return run if run.state in states else None

    try:
        return until(check)
    except AssertionError:
        raise AssertionError(f"expected {states}, got {find_run(client, run_id)}") from None


def stored_log(client, run_id):
    return "".join(page.text for page in client.iter_log(run_id=run_id, follow=True))


def log_text(chunks):
    """Joins one try's chunks, which must follow on from each other. A cut reads as <BYTES>."""
    text, position = "", 0
    for chunk in chunks:
        skipped = chunk.get("skipped", 0)
        assert chunk["offset"] == position + skipped
        text += f"<{skipped}>" * bool(skipped) + chunk.get("text", "")
        position = chunk["offset"] + len(chunk.get("text", "").encode())
    return text


def is_alive(pid):
    """A zombie is dead: in a container there may be nobody to reap it."""
    if sys.platform == "linux":
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def pids_in(path, count):
    """Waits until a command has written that many lines."""
    until(
        lambda: path.exists() and path.read_text().count("\n") >= count, what=f"{count} lines in {path.name}"
    )
    return [int(line) for line in path.read_text().split()]


@contextlib.contextmanager
def serving(worker):
    """Gives the thread, which ends when the worker has stopped."""
    errors = []

    def serve():
        try:
            asyncio.run(worker.serve())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        worker.stop(cancel=True)
        thread.join(PATIENCE_SECONDS)
    assert not thread.is_alive()
    assert errors == []


@contextlib.contextmanager
def running(*command, cwd=None, **variables):
    process = subprocess.Popen([str(part) for part in command], cwd=cwd, env=os.environ | variables)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


DUELINE = (sys.executable, "-m", "dueline.cli")


@contextlib.contextmanager
def plain_channel(url):
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def take(channel, queue):
    """The next message's properties and body."""

    def fetch():
        method, properties, body = channel.basic_get(queue, auto_ack=True)
        return method and (properties, body)

    return until(fetch, what=f"a message in {queue}")


def ready_and_consumers(channel, queue="default"):
    found = channel.queue_declare(f"dueline.work.{queue}", passive=True).method
    return found.message_count, found.consumer_count
