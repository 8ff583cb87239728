-- name: lock_schema
-- The transaction already holds the database's one write lock.
SELECT 1

-- name: active_runs
SELECT key, record FROM runs INDEXED BY runs_open
WHERE shard = {} AND key = {} AND in_line = 1 AND close_time IS NULL

-- name: other_runs
SELECT record FROM runs INDEXED BY runs_open
WHERE shard = {} AND key = {} AND in_line = 0 AND close_time IS NULL LIMIT {}

-- name: runs_in_span
SELECT key, nominal_time, record FROM runs INDEXED BY runs_by_schedule
WHERE key = {} AND nominal_time > {} AND nominal_time <= {} AND suffix < 't' ORDER BY nominal_time LIMIT {}

-- name: has_store
SELECT 1 FROM sqlite_master WHERE name = 'installation'

-- name: now
SELECT (julianday('now') - 2440587.5) * 86400

-- name: end_transactions_of
-- Only this process can have one.
SELECT {}
