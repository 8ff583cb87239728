"""Computes exponential back-off."""


def doubled(first_seconds: float, times: int, max_seconds: float = 60.0) -> float:
    """Returns `first_seconds` doubled so many times, up to `max_seconds`."""
    seconds = first_seconds * 2.0 ** min(times, 64) if times else first_seconds
    return seconds if seconds < max_seconds else max_seconds
