"""A worker's and a client's whole round, to be run under one restriction or another."""

from dueline.sdk import Client, Worker
from tests.sdk.helpers import PATIENCE_SECONDS, run_in_state, serving
from tests.support.waiting import until


def put_run_and_cancel(client_url, worker_url):
    """It uses commands, replies, starts, claims, heartbeats and control. Returns the run's last state."""
    worker, began = Worker(worker_url), []

    @worker.task
    def job(ctx):
        began.append(ctx.run_id)
        ctx.report_progress("holding")
        while True:
            ctx.sleep(0.01)

    with Client(client_url, timeout_seconds=PATIENCE_SECONDS) as client:
        client.put_schedule("job", {})
        with serving(worker):
            run_id = client.trigger("job")
            until(lambda: began)
            client.cancel_run(run_id)
            return run_in_state(client, run_id, "cancelled").state
