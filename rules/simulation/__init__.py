"""What would happen to a schedule: the real rules, on a virtual clock, among imagined workers."""

from .comparison import Spread, compare_policies
from .outcomes import DeadlineCounts, Outcomes
from .scenario import Lengths, Outage, Scenario

__all__ = ["DeadlineCounts", "Lengths", "Outage", "Outcomes", "Scenario", "Spread", "compare_policies"]
