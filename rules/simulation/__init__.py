"""Predicts what would happen to a schedule: the real rules, on a virtual clock, with imagined workers."""

from .outcomes import DeadlineCounts, Outcomes
from .scenario import Job, Lengths, Outage, Scenario
from .simulation import Spread, compare_policies

__all__ = ["DeadlineCounts", "Job", "Lengths", "Outage", "Outcomes", "Scenario", "Spread", "compare_policies"]
