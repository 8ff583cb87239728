"""Keeps a list's order for each schedule, although its changes and its queries take different paths."""

from collections.abc import Sequence

# A schedule's key, or None for all schedules, and whether it is only read.
Access = tuple[str | None, bool]


def phases_of(accesses: Sequence[Access]) -> list[list[int]]:
    """Groups of indexes. Each group is begun in order, once the one before has been answered.

    Queries are answered on the spot, so only one that follows a change has to wait.
    """
    phases: list[list[int]] = [[]]
    changed: set[str | None] = set()
    for index, (key, is_query) in enumerate(accesses):
        if not is_query:
            changed.add(key)
        elif key in changed or (key is None and changed):
            phases.append([])
            changed.clear()
        phases[-1].append(index)
    return phases
