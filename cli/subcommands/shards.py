"""`dueline shards`: lists the shards and the nodes."""

from ...messages.amounts import format_duration
from ...messages.scalars import printable
from ...sdk import Cluster
from ..connection import Target, online
from ..options import JsonOption
from ..output import print_json, print_table


@online
def shards(target: Target, as_json: JsonOption = False) -> None:
    """Show each shard's owner, range_id and backlog, and each node's feature level."""
    with target.client() as client:
        cluster = client.cluster()
    if as_json:
        print_json(cluster)
        return
    rows = (
        (
            status.shard,
            status.owner or "(unowned)",
            status.range_id,
            status.backlog,
            None if status.backlog_age_seconds is None else format_duration(status.backlog_age_seconds),
            ", ".join(f"{count:,} {state}" for state, count in sorted(status.open_runs.items())),
        )
        for status in cluster.items
    )
    columns = ("Shard", "Owner", "Range ID", "Backlog", "Age", "Open runs")
    print_table(columns, rows, right=("Shard", "Range ID", "Backlog", "Age"))
    print()
    _print_levels(cluster)


def _print_levels(cluster: Cluster) -> None:
    if cluster.required_level is None:
        print("A node of feature level 1 answered, which cannot list the nodes. Ask again for another.")
        return
    print_table(("Node", "Feature level"), ((node.name, node.level) for node in cluster.nodes))
    because = f", because {printable(cluster.required_by)} has been used" if cluster.required_by else ""
    print(f"The store takes nodes of level {cluster.required_level} and above{because}.")
