"""Lists the actors of a node, and makes each one's handler."""

import functools
import uuid
from collections.abc import Callable

from ..actors.callback import Callback
from ..actors.executor import Executor
from ..actors.gateway.handler import Gateway
from ..actors.gateway.query_runner import QueryRunner
from ..actors.gateway.queue_declarer import Declarer, PromptWorkQueues
from ..actors.generator import Generator
from ..actors.invoker.handler import Invoker, Observer
from ..actors.janitor import Janitor
from ..actors.metrics import Metrics
from ..actors.monitor import Monitor
from ..actors.runtime.background import BackgroundThreads, RunInBackground
from ..actors.runtime.handler import Handler
from ..actors.runtime.membership import Membership
from ..actors.runtime.work_queues import BrokerWorkQueues
from ..broker.topology import SHARDED_ROLES, answers_queue
from ..queries.answers import answer
from ..store.store import Store
from .settings import Settings

# The actors that are told which shards the node has. The janitor has no queue.
SHARD_HOLDERS = (*SHARDED_ROLES, "janitor")


def handler_factories(
    session_id: str,
    store: Store,
    settings: Settings,
    metrics: Metrics,
    work_queues: BrokerWorkQueues,
    observer: Observer | None,
    run_in_background: RunInBackground | None = None,
) -> dict[str, Callable[[], Handler]]:
    run_in_background = run_in_background or BackgroundThreads().run
    declarer = Declarer(work_queues, run_in_background)
    shard_count = store.shard_count
    answer_query = functools.partial(answer, store, work_queues.depth)
    gateway_answers, callback_answers = (answers_queue(role, session_id) for role in ("gateway", "callback"))
    membership = functools.partial(Membership, store.leases, work_queues.depth, settings.name, session_id)
    return {
        "gateway": lambda: Gateway(
            gateway_answers,
            uuid.uuid4().hex,
            shard_count,
            metrics,
            declarer,
            QueryRunner(answer_query, run_in_background),
            store.levels,
        ),
        "callback": lambda: Callback(
            callback_answers, uuid.uuid4().hex[:8], shard_count, metrics, settings.name, session_id
        ),
        "generator": lambda: Generator(store, metrics),
        "invoker": lambda: Invoker(
            store,
            metrics,
            membership(),
            sync_seconds=settings.metadata_sync_seconds,
            broker_is_durable=settings.broker_is_durable,
            observer=observer,
            contains_faults=True,
        ),
        "executor": lambda: Executor(PromptWorkQueues(work_queues, declarer), shard_count, metrics),
        "monitor": lambda: Monitor(store, metrics, membership(), settings.lease_seconds),
        "janitor": lambda: Janitor(store, settings.retention, metrics),
    }
