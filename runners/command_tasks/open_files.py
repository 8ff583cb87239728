"""Fits a command worker's concurrency to the process's limit on open files."""

import os
import resource
from contextlib import suppress

from ...sdk.connection import log

# For the broker's connections, the event loops, and the commands that are just starting.
_SPARE_DESCRIPTORS = 64


def fit_concurrency(wanted: int) -> int:
    """Raises the limit as far as `wanted` commands need and the system allows. Returns how many fit."""
    reserved = len(os.listdir("/dev/fd")) + _SPARE_DESCRIPTORS
    needed = reserved + wanted
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    # macOS has a ceiling of its own, below a hard limit that says "unlimited".
    with suppress(ValueError, OSError):
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    fitting = max(1, soft - reserved)
    if fitting < wanted:
        text = "running at most %d commands at once, not %d: `ulimit -n` is %d, and would have to be %d"
        log.warning(text, fitting, wanted, soft, needed)
    return fitting
