"""The schedules of a chaos run, and the due times that they must account for."""

import math
import time
from collections import defaultdict

from dueline.sdk import DuelineError
from tests.support.waiting import until

EVERY_SECONDS = 2
_BACKFILL_TIMES = 60
_RETRY = {"tries": 3, "backoff": "200ms", "max_backoff": "1s"}
POOL = "shared"
_GRAPH = {
    "left": {"task": "job"},
    "right": {"task": "job", "pool": POOL},
    "join": {"task": "job", "after": ["left", "right"], "retry": {"tries": 1}},
    "report": {"task": "job", "after": ["join"]},
    "clean-up": {"task": "job", "after": ["join"], "when": "finished"},
}


def _kind(overlap, longest_seconds, failure_rate=0.0, **more):
    job = {"longest_seconds": longest_seconds, "failure_rate": failure_rate}
    return {"overlap": overlap, "input": job, **more}


# There is no terminate_other, since the audit reads `terminate` as a verdict of lost or timed out.
_KINDS = {
    "skip": _kind("skip", 3),
    "buffer-one": _kind("buffer_one", 3, claims=True),
    "buffer-all": _kind("buffer_all", 0.2, 0.1, retry=_RETRY),
    "cancel-other": _kind("cancel_other", 3),
    "allow-all": _kind("allow_all", 1, 0.3, retry=_RETRY, claims=True),
    "timeout": _kind("skip", 1.5, timeout="1s", retry=_RETRY),
    "deadline": _kind("allow_all", 2, 0.1, sla={"expected_end_time": "+3s"}),
    "window": _kind("buffer_all", 2, catchup_window="10s", claims=True),
    "latest": _kind("buffer_one", 1, catchup="latest", jitter="1s"),
    "history": _kind("allow_all", 0.05, retry=_RETRY),
    # These always end in time, and their timers fall within a brief freeze.
    "prompt-timeout": _kind("allow_all", 0.9, timeout="1.5s", retry=_RETRY),
    "prompt-deadline": _kind("allow_all", 0.9, sla={"expected_end_time": "+2s"}),
    "prompt-skip": _kind("skip", 0.9),
    "steps": _kind("allow_all", 0.3, 0.1, retry=_RETRY, steps=_GRAPH),
    "steps-in-turn": _kind("buffer_one", 0.5, 0.1, retry=_RETRY, steps=_GRAPH, claims=True),
    "pooled": _kind("allow_all", 0.5, 0.1, retry=_RETRY, pool=POOL),
    # It has the times of its upstreams, so each run needs theirs of the same time.
    "dependant": _kind("allow_all", 0.1, after=["steps", "pooled"], upstream_timeout=8, pool=POOL),
}


class Load:
    def __init__(self, client, copies, heartbeat_timeout_seconds):
        self._client = client
        self._first = _due_time_after(1)
        common = {"task": "job", "every": EVERY_SECONDS, "heartbeat_timeout": heartbeat_timeout_seconds}
        self.definitions = {
            f"{kind}-{copy}": {**common, **definition, "start": self._first}
            for kind, definition in _KINDS.items()
            for copy in range(copies)
        }
        for name, definition in self.definitions.items():
            if "after" in definition:
                definition["after"] = [f"{kind}-{name.rpartition('-')[2]}" for kind in definition["after"]]
            if "steps" in definition:
                del definition["task"]
        # Fewer than the starts that want it at each due time, and enough to work off an outage.
        self.pool_slots = copies + 1
        self.backfilled_times = defaultdict(list)

    def begin(self):
        self._client.put_pool(POOL, {"slots": self.pool_slots})
        self._put()
        self._surely_first = max(self._first, _due_time_after(0))
        time.sleep(max(0.0, self._surely_first - time.time()))

    def backfill(self):
        """The backfill's schedule has begun by its first due time, so it repeats the times since."""
        last = int(time.time())
        times = range(self._first, last + 1, EVERY_SECONDS)[-_BACKFILL_TIMES:]
        for name in self.definitions:
            if name.startswith("history"):
                self._client.backfill(name, times[0], times[-1])
                self.backfilled_times[name] += times

    def await_fresh_successes(self):
        """Of every schedule that nothing holds back."""
        names = {name for name, each in self.definitions.items() if each["overlap"] == "allow_all"}
        since = math.ceil(time.time())

        def all_have_succeeded():
            time.sleep(0.5)
            return names <= {run.schedule for run in self._client.iter_runs(since=since, state=["succeeded"])}

        until(all_have_succeeded, seconds=60, what="schedules to run without the lost member")

    def end(self):
        """Not by a pause, which would skip the starts that are waiting."""
        self._last = _due_time_after(1)
        self.definitions = {name: {**each, "end": self._last} for name, each in self.definitions.items()}
        self._put()
        self.possibly_last = max(self._last, _due_time_after(0) - EVERY_SECONDS)

    def due_times(self, runs):
        """Only the ledger can say on which side of a slow put the times that passed during it fell."""
        bounds = {name: [self._surely_first, self._last] for name in self.definitions}
        for run in runs:
            for instant in () if run.manual else (run.nominal_time, run.last_nominal_time):
                if instant and self._first <= instant.timestamp() <= self.possibly_last:
                    bounds[run.schedule].append(int(instant.timestamp()))
        return {name: range(min(times), max(times) + 1, EVERY_SECONDS) for name, times in bounds.items()}

    def _put(self):
        for result in self._client.put_schedules(self.definitions).values():
            if isinstance(result, DuelineError):
                raise result


def _due_time_after(seconds):
    return math.ceil((time.time() + seconds) / EVERY_SECONDS) * EVERY_SECONDS
