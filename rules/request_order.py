"""Keeps a list's order for each schedule, although its changes and its queries take different paths."""

from collections.abc import Sequence

# A schedule's key, or None for all schedules, and whether it is only read.
Access = tuple[str | None, bool]


def phases_of(accesses: Sequence[Access]) -> list[list[int]]:
    """Groups the indexes into phases, each of which is begun once the one before has been answered.

    A query sees the changes that come before it in the list, and none that come after it. The changes of one
    schedule share a queue, which keeps their order within a phase.
    """
    phases: list[list[int]] = []
    # The latest phase that changes, or reads, each key.
    changed: dict[str | None, int] = {}
    read: dict[str | None, int] = {}
    latest_change = -1
    for index, (key, is_query) in enumerate(accesses):
        if is_query:
            phase = read[key] = 1 + (latest_change if key is None else changed.get(key, -1))
        else:
            phase = changed[key] = 1 + max(read.get(key, -1), read.get(None, -1))
            latest_change = max(latest_change, phase)
        if phase == len(phases):
            phases.append([])
        phases[phase].append(index)
    return phases
