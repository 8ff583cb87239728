"""Rows for the store, made by the real rules."""

from dueline.definitions.definition_reader import read_definition
from dueline.messages.commands import PutSchedule, Trigger
from dueline.messages.internal import Requested
from dueline.messages.names import shard_of, split_key
from dueline.rules.runs.effects import Prefetched, Transition, TransitionContext
from dueline.rules.runs.model import absent_schedule
from dueline.rules.runs.transition import transition
from dueline.store.shard.writes import Fence, ShardWrite

NOW = 1_900_000_020.0
KEY = "default/job"


def put_and_trigger(key=KEY, *, triggers=1, request_id=None, **definition) -> Transition:
    namespace, name = split_key(key)
    put = PutSchedule(namespace=namespace, schedule=name, definition={}, request_id=request_id)
    inputs = [Requested(key, put, definition=read_definition(definition))]
    inputs += [Requested(key, Trigger(namespace=namespace, schedule=name))] * triggers
    return transition(absent_schedule(key), inputs, Prefetched(), TransitionContext(NOW, NOW, NOW))


def take_shard_of(store, key=KEY) -> Fence:
    return store.take_shard(shard_of(key, store.shard_count), "test")


def write_of(fence: Fence, *transitions: Transition) -> ShardWrite:
    write = ShardWrite(fence, NOW)
    for result in transitions:
        write.add_transition(result)
    return write


def save(store, result: Transition) -> Fence:
    fence = take_shard_of(store, result.schedule.record.key)
    assert store.commit([write_of(fence, result)]) == []
    return fence
