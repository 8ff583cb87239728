"""Reads and writes points in time. Inside Dueline they are Unix seconds."""

import math
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache

import msgpack

from .errors import Refusal, quoted

LATEST_INSTANT = 253_402_128_000  # 9999-12-30, so that every zone can still show it


def parse_instant(value: object, zone: tzinfo = UTC) -> float:
    """Reads RFC 3339, a msgpack timestamp, a TOML date or Unix seconds. `zone` supplies a missing offset."""
    seconds = _seconds(value, zone)
    if seconds is None or not 0 <= seconds <= LATEST_INSTANT:
        raise Refusal(
            f'expected a time from 1970 on, such as "2030-01-31T08:00:00Z" or Unix seconds, '
            f"got {quoted(value)}"
        )
    return seconds


def _seconds(value: object, zone: tzinfo) -> float | None:
    if isinstance(value, msgpack.Timestamp):
        return float(value.to_unix())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) if abs(value) < 1e18 and math.isfinite(value) else None
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            return None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=zone)).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=zone).timestamp()
    return None


@lru_cache(maxsize=256)  # the starts of a burst share their times
def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def optional_datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else to_datetime(seconds)


@lru_cache(maxsize=256)  # the alarms of a burst share their times
def format_instant(seconds: float) -> str:
    """Returns RFC 3339 in UTC, to the second."""
    return to_datetime(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")
