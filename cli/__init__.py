"""The command line: flags and printing. The programs that it starts are in `node/` and `runners/`."""
