"""Reads a pool's limits from its record, which has them as they were written."""

from ...definitions.pool_reader import read_pool
from ...messages.pools import PoolRecord

# Diagnoses name this many of a pool's holders.
HOLDERS_NAMED = 3


def slots_of(pool: PoolRecord) -> int | None:
    return read_pool(pool.definition).slots if pool.definition else None
