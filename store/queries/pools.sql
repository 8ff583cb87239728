-- name: next_pool_key
-- A name that was never put has no row, but may have waiters.
SELECT min(key) FROM (
    SELECT min(key) AS key FROM pools WHERE key > {} UNION ALL SELECT min(pool) FROM pool_waiters WHERE pool > {}
) AS firsts

-- name: count_ungranted_pool_waiters
SELECT count(*), min(since) FROM pool_waiters AS waiter WHERE pool = {} AND (
    SELECT 1 FROM pool_grants WHERE pool = waiter.pool AND run_id = waiter.run_id AND number = waiter.number
) IS NULL

-- name: pool_waiter
SELECT run_id, number, try_number, pool, key, queue, backfill, rank, latest_start, since, tie_break
FROM pool_waiters WHERE run_id = {}

-- name: count_pool_waiters_ahead
SELECT count(*) FROM pool_waiters AS waiter
WHERE pool = {} AND (backfill, rank, latest_start, since, tie_break, run_id) < ({}, {}, {}, {}, {}, {}) AND (
    SELECT 1 FROM pool_grants WHERE pool = waiter.pool AND run_id = waiter.run_id AND number = waiter.number
) IS NULL

-- name: count_pool_waiters_of_schedule
SELECT pool, count(*), min(since) FROM pool_waiters WHERE run_id > {} AND run_id < {} AND key = {} GROUP BY pool
