"""Follows a schedule's incidents: one for its runs, and one for its deadlines.

The node keeps them, and each notice says how its incident stands. So a reader that has lost its own memory,
or gets notices twice or out of order, can still tell what is open.
"""

from msgspec import Struct
from msgspec.structs import replace

from ..messages.instants import to_datetime
from ..messages.notices import IncidentState, IncidentSubject, incident_key


class OpenIncident(Struct, frozen=True, array_like=True):
    """An incident as a schedule's record holds it. Only append to it."""

    since: float
    first_sequence: int
    count: int = 0  # of due times that failed or were missed, or of deadlines that were breached
    kinds: tuple[str, ...] = ()  # of its notices
    # Only an incident of runs has these: its latest failure or miss, and whether a success has followed.
    last_time: float = 0.0
    last_run_id: str | None = None
    has_succeeded: bool = False


def next_sequence(last: int, now: float) -> int:
    """Returns a notice's place in its incident's order.

    It follows the clock, so that it also grows when a restored store or an older node has lost the last one.
    """
    return max(last + 1, int(now * 1_000_000))


def with_problem(
    incident: OpenIncident | None, sequence: int, time: float, kind: str, count: int
) -> OpenIncident:
    """Returns the incident with one more notice counted, or a new one."""
    incident = incident or OpenIncident(time, sequence)
    kinds = incident.kinds if kind in incident.kinds else (*incident.kinds, kind)
    return replace(incident, count=incident.count + count, kinds=kinds)


def incident_state(
    key: str, subject: IncidentSubject, incident: OpenIncident, sequence: int, *, is_open: bool
) -> IncidentState:
    return IncidentState(
        key=incident_key(key, subject),
        open=is_open,
        since=to_datetime(incident.since),
        count=incident.count,
        kinds=incident.kinds,
        first_sequence=incident.first_sequence,
        sequence=sequence,
    )
