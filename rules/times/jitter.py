"""Adds jitter to a nominal time, which gives the actual time."""

from hashlib import blake2b

from .timetables import Timetable


def actual_time(key: str, nominal_time: int, jitter_seconds: float, table: Timetable) -> float:
    """Returns a time before the next nominal one, the same on every node and after every restart."""
    limit_ms = round(jitter_seconds * 1000)
    if limit_ms <= 1:
        return float(nominal_time)
    following = table.next_after(nominal_time)
    if following is not None:
        limit_ms = min(limit_ms, (following - nominal_time) * 1000)
    digest = blake2b(f"{key}@{nominal_time}".encode(), digest_size=8).digest()
    return nominal_time + int.from_bytes(digest, "big") % limit_ms / 1000
