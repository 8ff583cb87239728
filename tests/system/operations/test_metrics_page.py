"""docs/metrics.md keeps in step with the registry and the alert rules."""

import re

from dueline.actors.log_metrics import LogMetrics
from dueline.actors.metrics import Metrics
from tests.compose.configuration import ALERTS, ROOT

PAGE = (ROOT / "docs/metrics.md").read_text()
COMMON_LABELS = {"Schedules": ("namespace", "scheduler_backend"), "The node": (), "Pools and windows": ()}


def rows_under(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    return [[cell.strip().replace("`", "") for cell in row] for row in rows]


def test_every_metric_is_listed_with_its_type_and_labels():
    listed = {
        name: (kind, (*common, *re.findall(r"\w+", labels)))
        for heading, common in COMMON_LABELS.items()
        for name, kind, labels, _ in rows_under(heading)
    }
    registry = Metrics().registry
    LogMetrics(registry)
    # A metric has no samples, and so no public label names, until it is first used.
    registered = {
        family.name + "_total" * (family.type == "counter"): (family.type, collector._labelnames)
        for collector in registry._collector_to_names
        for family in collector.describe()
    }
    assert listed == registered


def test_every_alert_is_listed_with_its_severity():
    listed = {code: severity for code, severity, _ in rows_under("Alerts")}
    assert listed == {alert["labels"]["code"]: alert["labels"]["severity"] for alert in ALERTS}
