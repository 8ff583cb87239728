-- name: pool
SELECT key, record FROM pools WHERE key IN ({keys})

-- name: pools_of_shard
SELECT key, record,
    EXISTS (SELECT 1 FROM pool_waiters WHERE pool = pools.key) OR EXISTS (SELECT 1 FROM pool_grants WHERE pool = pools.key)
FROM pools WHERE shard = {} ORDER BY key

-- name: grants_of_pool
SELECT pool, run_id, number, try_number, key, queue, time, is_paced FROM pool_grants
WHERE pool = {} ORDER BY time, run_id, number

-- name: pool_grant
SELECT pool, run_id, number FROM pool_grants WHERE pool = {} AND run_id = {} AND number = {}

-- name: first_pool_waiters
SELECT run_id, number, try_number, pool, key, queue, backfill, rank, latest_start, since, tie_break
FROM pool_waiters AS waiter
WHERE pool = {} AND backfill = {} {of_queue} AND (
    SELECT 1 FROM pool_grants WHERE pool = waiter.pool AND run_id = waiter.run_id AND number = waiter.number
) IS NULL
ORDER BY rank, latest_start, since, tie_break, run_id LIMIT {}

-- name: next_queue_of_pool_waiters
SELECT min(queue) FROM pool_waiters WHERE pool = {} AND queue > {}

-- name: pool_waiters_of_schedule
-- The ids of a schedule's runs begin with its key and "@", which "A" follows.
SELECT run_id FROM pool_waiters WHERE run_id > {} AND run_id < {} AND key = {} ORDER BY run_id

-- name: count_pool_waiters
SELECT count(*), min(since) FROM pool_waiters WHERE pool = {}

-- name: put_pools
INSERT INTO pools ({columns}) VALUES {rows} ON CONFLICT (key) DO UPDATE SET record = excluded.record

-- name: add_pool_grants
INSERT INTO pool_grants ({columns}) VALUES {rows}

-- name: remove_pool_grants
DELETE FROM pool_grants {using} WHERE pool = {} AND run_id = {} AND number = {}

-- name: add_pool_waiters
INSERT INTO pool_waiters ({columns}) VALUES {rows}

-- name: remove_pool_waiters
DELETE FROM pool_waiters {using} WHERE run_id = {}
