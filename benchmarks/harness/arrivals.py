"""When each run reached whatever does the work."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol, TypeVar

from .remote import Remote

# For systems that do not tell a job which due time it stands for.
UNKNOWN_TIME = 0.0


class Arrival(NamedTuple):
    """The first delivery of a run's start."""

    schedule: str
    due_time: float
    arrival_time: float
    manual: bool = False

    @property
    def lateness_seconds(self) -> float:
        return self.arrival_time - self.due_time


class Progress(NamedTuple):
    """Counts of runs whose start has arrived, and of deliveries beyond the first of each."""

    regular: int
    manual: int
    repeats: int


class Arrivals(Protocol):
    """What the benchmark asks of whatever does the work."""

    def progress(self) -> Progress: ...

    def arrivals(self) -> list[Arrival]: ...


class Recorder:
    """Lives in the process that receives the runs."""

    def __init__(self) -> None:
        # Plain tuples, which the garbage collector stops tracking: its pauses would count as lateness.
        self._arrivals: dict[Hashable, tuple[str, float, float, bool]] = {}
        self._manual = self._repeats = 0

    def record(self, run: Hashable, schedule: str, due_time: float, now: float, manual: bool = False) -> None:
        if run in self._arrivals:
            self._repeats += 1
        else:
            self._arrivals[run] = (schedule, due_time, now, manual)
            if manual:
                self._manual += 1

    def progress(self) -> Progress:
        return Progress(len(self._arrivals) - self._manual, self._manual, self._repeats)

    def rows(self) -> list[tuple[str, float, float, bool]]:
        return list(self._arrivals.values())


R = TypeVar("R", bound=Recorder, covariant=True)


class Receiver(Remote[R]):
    """A recorder's process, as the benchmark sees it."""

    def progress(self) -> Progress:
        return self.call(Recorder.progress)

    def arrivals(self) -> list[Arrival]:
        """Receiving stalls while they are handed over, so ask after the measurement."""
        return [Arrival(*fields) for fields in self.call(Recorder.rows)]
