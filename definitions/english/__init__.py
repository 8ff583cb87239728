"""Says in English when a schedule is due."""
