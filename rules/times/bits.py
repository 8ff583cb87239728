"""Sets of small numbers, held as the bits of one integer."""

from collections.abc import Iterator
from functools import lru_cache

_NEARBY = (1 << 4096) - 1


def between(first: int, last: int) -> int:
    """Returns the numbers from `first` to `last`, both included."""
    return (1 << last + 1) - (1 << first)


def window(bits: int, first: int, last: int) -> int:
    """Returns the members from `first` to `last`, renumbered from 0."""
    return (bits >> first) & ((1 << last - first + 1) - 1)


def lowest(bits: int) -> int:
    # Negating copies the whole integer, and the answer is usually near.
    bits = bits & _NEARBY or bits
    return (bits & -bits).bit_length() - 1


def highest(bits: int) -> int:
    return bits.bit_length() - 1


def size_bytes(bits: int) -> int:
    return bits.__sizeof__()


def members(bits: int, *, descending: bool = False) -> Iterator[int]:
    while bits:
        member = highest(bits) if descending else lowest(bits)
        yield member
        bits ^= 1 << member


@lru_cache(maxsize=256)
def multiples(factor: int, limit: int) -> int:
    """Returns the multiples of `factor` below `limit`, 0 included."""
    bits = 1
    while factor < limit:
        bits |= bits << factor
        factor *= 2
    return bits & between(0, limit - 1)


def remainders(bits: int, divisor: int) -> int:
    """Returns what the members leave when divided by `divisor`."""
    while bits.bit_length() > divisor:
        half = -(-bits.bit_length() // (2 * divisor)) * divisor
        bits = bits >> half | bits & between(0, half - 1)
    return bits
