"""A safe worker in plain pika 1.x, with nothing of Dueline's: one run at a time, in JSON.

    python pika_worker.py amqp://localhost [QUEUE]

Its schedules need `encoding = "json"`. It exits when it loses the broker, so run it under a supervisor.
"""

import functools
import json
import signal
import sys
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import pika


def job(start, stop, log):
    """Replace this. It has a thread of its own, and should end early once `stop` is set."""
    given = start["input"] or {}
    log(f"greeting {given.get('name')}")
    stop.wait(given.get("seconds", 0))
    return {"greeting": f"Hello, {given['name']}"}


def wait_for_queue(url, name):
    """Dueline declares a work queue when a schedule first names it."""
    while True:
        try:
            with pika.BlockingConnection(pika.URLParameters(url)) as spare:
                spare.channel().queue_declare(name, passive=True)
            return
        except pika.exceptions.ChannelClosedByBroker as error:
            if error.reply_code == 403:
                return  # RabbitMQ 4.2.6 and 4.3.0 do not let a mere reader ask
            if error.reply_code != 404:
                raise
            print(f"waiting for {name}", file=sys.stderr)
            time.sleep(1)


class Log:
    """Sends one try's output, from a thread and a connection of its own so that it delays nothing else."""

    def __init__(self, url, start):
        run = {"run_id": start["run_id"], "try_number": start["try_number"]}
        self.fields = {"type": "log", **run, "start_time": time.time()}
        self.unsent = deque(maxlen=250)  # in a flood, the oldest lines are dropped
        self.written = self.sent = 0  # in bytes of UTF-8
        self.ended = threading.Event()
        threading.Thread(target=self.send, args=[url]).start()

    def write(self, line):
        data = f"{line[:1000]}\n".encode(errors="replace")
        self.unsent.append((self.written, data))
        self.written += len(data)

    def chunk(self, offset, data):
        skipped, self.sent = offset - self.sent, offset + len(data)
        return {**self.fields, "offset": offset, "text": data.decode(), "skipped": skipped}

    def send(self, url):
        parameters = pika.URLParameters(url)
        parameters.blocked_connection_timeout = 10
        properties = pika.BasicProperties(content_type="application/json", delivery_mode=2)
        try:
            with pika.BlockingConnection(parameters) as connection:
                channel = connection.channel()
                channel.confirm_delivery()
                is_last = False
                while not is_last:
                    is_last = self.ended.wait(0.5)
                    chunks = [self.chunk(*self.unsent.popleft()) for _ in range(len(self.unsent))]
                    if is_last:
                        chunks.append({**self.fields, "offset": self.sent, "end": True})
                    if chunks:
                        channel.basic_publish("dueline.logs", "", json.dumps(chunks), properties)
                    connection.process_data_events()
        except (pika.exceptions.AMQPError, OSError) as error:
            say_once(f"output is not being kept: {error!r}")


@functools.cache
def say_once(text):
    print(text, file=sys.stderr)


class Worker:
    def __init__(self, url, queue):
        self.url = url
        self.work_queue = f"dueline.work.{queue}"
        wait_for_queue(url, self.work_queue)
        self.connection = pika.BlockingConnection(pika.URLParameters(url))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()
        self.name = f"dueline.worker.{uuid.uuid4().hex}"
        self.threads = ThreadPoolExecutor(1)
        self.stop = threading.Event()
        self.start = self.claim = self.proceed = None
        self.next_beat = 0
        self.is_leaving = False

        # Replies and stop requests come to a queue of the worker's own.
        self.channel.queue_declare(self.name, exclusive=True)
        self.channel.queue_bind(self.name, "dueline.control", queue)
        self.channel.basic_consume(self.name, self.on_message, auto_ack=True)

    def leave(self, *_):
        self.is_leaving = True

    def serve(self):
        while not self.is_leaving:
            # Fetching, where a subscription would prefetch, leaves the next start to an idle worker.
            method, _, body = self.channel.basic_get(self.work_queue)
            if method is None:
                self.connection.sleep(0.2)
                continue
            try:
                start = json.loads(body)
            except ValueError:
                start = None
            if not isinstance(start, dict) or start.get("type") != "start":
                print("not a start in JSON; it goes to dueline.dead", file=sys.stderr)
                self.channel.basic_reject(method.delivery_tag, requeue=False)
                continue
            self.start, self.claim, self.proceed = start, uuid.uuid4().hex, None
            self.stop.clear()
            self.wait_for_verdict()
            if self.proceed is None:
                return  # the broker gives the start to another worker
            self.channel.basic_ack(method.delivery_tag)  # now: the job may outlast the broker's patience
            if self.proceed:
                self.run()

    def wait_for_verdict(self):
        while self.proceed is None and not self.is_leaving:
            self.send("started", claim=self.claim)  # the same claim each time
            repeat_at = time.monotonic() + min(5, self.start["heartbeat_timeout"] / 3)
            while self.proceed is None and time.monotonic() < repeat_at:
                self.connection.process_data_events(0.1)

    def run(self):
        log = Log(self.url, self.start)
        running = self.threads.submit(job, self.start, self.stop, log.write)
        running.add_done_callback(lambda _: log.ended.set())
        while not running.done():
            if self.is_leaving:
                self.stop.set()
            if time.monotonic() >= self.next_beat:
                self.send("heartbeat")
                self.next_beat = time.monotonic() + self.start["heartbeat_timeout"] / 3
            self.connection.process_data_events(0.1)
        self.next_beat = 0
        if self.stop.is_set() and self.is_leaving:
            self.send("completed", status="failed", error="the worker was stopped")  # so it is retried
        elif self.stop.is_set():
            self.send("completed", status="cancelled")
        elif error := running.exception():
            self.send("completed", status="failed", error=repr(error))
        else:
            self.send("completed", status="succeeded", result=running.result())

    def send(self, kind, **fields):
        """Returns once the broker has confirmed the event."""
        run = {"run_id": self.start["run_id"], "try_number": self.start["try_number"]}
        event = {"type": kind, **run, "time": time.time(), "worker": self.name, **fields}
        properties = pika.BasicProperties(content_type="application/json", delivery_mode=2)
        if kind != "completed":
            properties.reply_to, properties.correlation_id = self.name, self.claim
        self.channel.basic_publish("dueline.events", "", json.dumps(event), properties, mandatory=True)

    def on_message(self, _channel, _method, properties, body):
        if self.start is None or properties.content_type != "application/json":
            return
        message = json.loads(body)
        if properties.correlation_id == self.claim:
            if message["ok"] or message["error"]["code"] != "unavailable":
                self.on_verdict(message["ok"] and message["result"]["proceed"])
        elif all(message.get(key) == self.start[key] for key in ("run_id", "try_number")):
            if message["type"] == "probe":
                self.next_beat = 0
            elif message["type"] in ("cancel", "terminate"):
                self.stop.set()

    def on_verdict(self, proceed):
        if self.proceed is None:
            self.proceed = proceed
        elif not proceed:
            self.stop.set()


if __name__ == "__main__":
    worker = Worker(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "default")
    signal.signal(signal.SIGTERM, worker.leave)
    try:
        worker.serve()
    finally:
        worker.stop.set()  # with no heartbeats the run will be retried, and must not go on here
