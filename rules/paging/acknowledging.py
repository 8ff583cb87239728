"""Decides which notices stay with the broker, so that losing the state of `notify` loses no page."""

from collections.abc import Sequence, Set

from .reading import ReceivedNotice


def notices_to_keep(received: Sequence[ReceivedNotice], needed: Set[str]) -> list[int]:
    """Returns the places, in order, of the notices that must not be acknowledged yet.

    `needed` has the ids of those whose pages are undelivered. The latest all-clear of such a notice's
    incident stays too: if the problem came back alone, it would open an incident that nothing closes.
    """
    kept = {place for place, notice in enumerate(received) if notice.id in needed}
    incidents = {received[place].incident for place in kept}
    all_clears = sorted(
        (notice.state.sequence if notice.state else 0, place)
        for place, notice in enumerate(received)
        if notice.role == "all_clear" and notice.incident in incidents
    )
    return sorted(kept.union({received[place].incident: place for _, place in all_clears}.values()))
