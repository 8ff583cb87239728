"""A transition leaves its arguments as they were, so a failed commit leaves memory unharmed."""

import copy

from msgspec.structs import replace

from dueline.actors.invoker import shard
from dueline.rules.runs.transition import transition
from tests.rules.runs.helpers import work_off


def test_a_transition_leaves_its_arguments_unchanged_and_repeats_its_result(world, monkeypatch):
    states = set()

    def checked(schedule, inputs, prefetched, context):
        read = []

        def read_runs(run_ids):
            runs = prefetched.read_runs(run_ids)
            read.extend((run, copy.deepcopy(run)) for run in runs.values())
            return runs

        arguments = schedule, inputs, replace(prefetched, read_runs=read_runs, repairs=None), context
        before = copy.deepcopy(arguments)
        result = transition(*arguments)
        assert arguments == before and all(run == as_read for run, as_read in read)
        assert transition(*arguments) == result
        states.update(run.state for run in result.runs.values())
        return result

    monkeypatch.setattr(shard, "transition", checked)
    limits = {"catchup_window": 12, "timeout": 15, "heartbeat_timeout": 7, "retry": {"tries": 2}}
    for backend in ("v2", "v1"):
        for overlap in ("skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other", "allow_all"):
            world.put(every=10, overlap=overlap, backend=backend, **limits)
            world.advance(10)
            start = world.last_start()
            world.claim(start)
            world.heartbeat(start, progress=1)
            world.backfill(-20, -10)
            world.trigger()
            world.advance(25)
            world.complete(start, time=world.now - 24)
            world.complete(world.last_start(), "failed")
            world.restart(down_for=20)
            world.command("pause")
            world.command("resume", catch_up=True)
            work_off(world)
    world.put(steps={"a": {}, "b": {"after": "a"}, "c": {"after": "b"}})
    world.trigger(overlap="allow_all")
    world.complete(world.last_start())
    world.complete(world.last_start(), "failed")
    world.command("delete_schedule")
    assert states >= {"deferred", "running", "retrying", "succeeded", "terminated", "skipped", "missed"}
