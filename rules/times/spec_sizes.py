"""How much memory a spec takes, which also tells how costly its timetable is to make again."""

from hashlib import blake2b

from msgspec import msgpack

from ...messages.definition import TimeSpec

# About twenty tables. Below this, whatever a cache has dropped is made again in about a millisecond.
LARGE_SPEC_BYTES = 16 * 1024

_BASE_BYTES = 800
_PATTERN_BYTES = 700
NUMBER_BYTES = 50


def digest(spec: TimeSpec) -> bytes:
    """Returns a key that stands for a spec without keeping it in memory."""
    return blake2b(msgpack.encode(spec), digest_size=32).digest()


def size_bytes(spec: TimeSpec) -> int:
    """Estimates the memory of the spec together with its parsed form."""
    patterns = len(spec.cron) + len(spec.calendar) + len(spec.skip)
    numbers = len(spec.at) + len(spec.holidays.days)
    return _BASE_BYTES + patterns * _PATTERN_BYTES + numbers * NUMBER_BYTES + len(msgpack.encode(spec))
