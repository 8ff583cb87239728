"""Marks a worker's processes, so that its guard can find a command whose id it was never told."""

import functools
import os
import random
import resource
import sys
from contextlib import suppress
from pathlib import Path

from .process_tree import ProcessStatus, process_ids, process_status

MARK_VARIABLE = b"DUELINE_WORKER_MARK"
_RLIMIT_LOCKS = 10  # Linux ignores this limit, and every process inherits it


@functools.cache
def process_mark() -> bytes | None:
    """Marks this process and all that it starts, by a limit that /proc shows. Returns None if it cannot."""
    mark = 2**61 + random.SystemRandom().getrandbits(60)
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))
            if _has_mark(os.getpid(), b"%d" % mark) and process_status(os.getpid()).start_tick:
                return b"%d" % mark
    return None


def marked_sessions(since_nanoseconds: int, worker: int) -> set[int]:
    """Returns the sessions that this process's worker has opened since a time, which counts from the boot.

    It leaves out those of a daemon that an earlier command has left, which has the mark too.
    """
    mark = b"%d" % resource.getrlimit(_RLIMIT_LOCKS)[0]
    since_tick = since_nanoseconds * os.sysconf("SC_CLK_TCK") // 10**9
    processes: dict[int, ProcessStatus] = {}
    for pid in process_ids():
        with suppress(OSError):  # it ended meanwhile
            processes[pid] = process_status(pid)
    older = {pid for pid, each in processes.items() if each.start_tick < since_tick}
    spared = {os.getsid(0), *(processes[pid].session for pid in older)}
    sessions: set[int] = set()
    for pid, each in processes.items():
        if each.session not in spared and _has_mark(pid, mark):
            is_a_daemons = each.parent in older and each.parent != worker and _has_mark(each.parent, mark)
            (spared if is_a_daemons else sessions).add(each.session)
    return sessions - spared


def _has_mark(pid: int, mark: bytes) -> bool:
    """Looks in two places, since `env -i` clears the variables and `su` resets the limits."""
    with suppress(OSError):
        return any(mark in Path(f"/proc/{pid}/{name}").read_bytes() for name in ("limits", "environ"))
    return False
