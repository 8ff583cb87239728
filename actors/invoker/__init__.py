"""The invoker applies every input to its schedule. It alone writes schedules and the ledger."""
