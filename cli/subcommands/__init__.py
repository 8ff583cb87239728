"""The flags and the output of each subcommand."""
