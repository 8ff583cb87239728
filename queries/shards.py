"""Lists who serves each shard, how much it holds, and which nodes are live."""

from ..messages.instants import optional_datetime
from ..messages.replies import Cluster, NodeStatus, ShardStatus
from ..store.store import Store


def list_shards(store: Store, now: float) -> Cluster:
    live, metadata = store.leases.live_levels(), store.leases.metadata()
    statuses = []
    for shard, owner, range_id in store.leases.shards():
        figures = metadata.get(shard)
        statuses.append(
            ShardStatus(
                shard=shard,
                owner=owner if owner in live else None,
                range_id=range_id,
                backlog=sum(figures.open_runs.values()) if figures else None,
                open_runs=figures.open_runs if figures else {},
                backlog_age_seconds=round(max(0.0, now - figures.time), 3) if figures else None,
                oldest_queued_time=optional_datetime(figures.oldest_queued_time if figures else None),
            )
        )
    required = store.levels.required()
    return Cluster(
        items=statuses,
        nodes=[NodeStatus(*node) for node in sorted(live.items())],
        required_level=required.level,
        required_by=required.feature,
    )
