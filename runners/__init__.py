"""The programs behind `dueline worker`, `ping`, `step`, `notify`, `backfill` and `simulate`."""
