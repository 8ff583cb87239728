"""An SDK worker that records what it ran: `python -m tests.system.chaos.worker BROKER_URL JOURNAL`."""

import json
import logging
import os
import random
import sys
import time
import uuid

from dueline.sdk import TaskFailed, Worker


def serve(broker_url, journal_path):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    worker = Worker(broker_url, concurrency=40)
    journal = os.open(journal_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(**entry):
        # One unbuffered write, so that kill -9 leaves whole lines.
        os.write(journal, json.dumps({"time": time.time(), **entry}).encode() + b"\n")

    @worker.task
    def job(ctx):
        token, status = uuid.uuid4().hex, "stopped"
        note(
            token=token,
            run_id=ctx.run_id,
            try_number=ctx.try_number,
            pid=os.getpid(),
            results=dict(ctx.results),
        )
        try:
            ctx.sleep(random.uniform(0, ctx.input["longest_seconds"]))
            if random.random() < ctx.input["failure_rate"]:
                status = "failed"
                raise TaskFailed("as planned")
            status = "succeeded"
            return token
        finally:
            note(token=token, status=status)

    worker.run()


if __name__ == "__main__":
    serve(*sys.argv[1:])
