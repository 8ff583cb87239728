"""Writes the `dueline` commands that notices and diagnoses suggest, so that they are safe to paste."""

import shlex

from ..messages.instants import format_instant
from ..messages.names import DEFAULT_NAMESPACE, split_key


def about_schedule(verb: str, namespace: str, name: str, *arguments: str) -> str:
    options = [] if namespace == DEFAULT_NAMESPACE else [f"--namespace={namespace}"]
    options += ["--"] if name.startswith("-") else []
    return shlex.join(["dueline", verb, *options, name, *arguments])


def about_run(verb: str, run_id: str, *options: str) -> str:
    words = [*options, "--", run_id] if run_id.startswith("-") else [run_id, *options]
    return shlex.join(["dueline", verb, *words])


def next_command(key: str, nominal_time: int) -> str:
    """Returns the command that explains one due time."""
    return about_schedule("why", *split_key(key), format_instant(nominal_time))
