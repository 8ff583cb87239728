"""Programs that are built on the SDK: command tasks, the wrapper of `ping` and `step`, and the notifier."""
