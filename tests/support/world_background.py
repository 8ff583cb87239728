"""A node's background threads on the virtual clock: work is done on the spot, unless its pool is held."""


class VirtualBackground:
    def __init__(self, on_work_ended) -> None:
        self._on_work_ended = on_work_ended
        self._held = {}

    def run(self, pool, work, wait_seconds=0.0) -> None:
        if pool in self._held:
            self._held[pool].append(lambda: (work(), self._on_work_ended()))
        else:
            work()

    def hold(self, pool) -> list:
        """Gives the list in which the pool's work gathers. Each piece is done when it is called."""
        return self._held.setdefault(pool, [])

    def release(self, pool) -> None:
        for work in self._held.pop(pool):
            work()
