"""What several end-to-end tests ask of a ledger or a clock."""

import time

from tests.support.plain_client import seconds


def due_times(run):
    """The times that a row of an every-second schedule stands for."""
    first = int(seconds(run["nominal_time"]))
    last = int(seconds(run["last_nominal_time"] or run["nominal_time"]))
    assert run["count"] == last - first + 1, run
    return range(first, last + 1)


def runs_in(client, schedule, state, at_least=1):
    """Waits until the ledger has that many rows in the state, and returns them, oldest first."""

    def enough():
        runs = client.ledger(schedule, state=state)
        return len(runs) >= at_least and runs

    return client.until(enough, what=f"{at_least} {state} runs of {schedule}")


def fresh_start(starts, schedule):
    """Waits for a start that was not yet due when this was called: proof that the node still fires."""
    now = time.time()

    def is_fresh(message):
        return message.body["schedule"] == schedule and seconds(message.body["nominal_time"]) > now

    return starts.take_message(is_fresh).body


def stay_down(client, node, outage_seconds):
    """Kills the node, and starts it again once that many seconds' due times have passed without it."""
    node.kill()
    back = time.time() + outage_seconds
    client.until(lambda: time.time() >= back, what="the end of the outage")
    node.start()
