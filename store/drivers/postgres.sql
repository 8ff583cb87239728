-- name: lock_schema
SELECT pg_advisory_xact_lock(hashtext('dueline schema'))

-- name: has_store
SELECT 1 WHERE to_regclass('installation') IS NOT NULL

-- name: now
SELECT CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)

-- name: fences
-- The lock makes a takeover wait until this transaction has ended.
SELECT shard, range_id FROM shards WHERE shard = {keys} FOR SHARE

-- name: lock_shard
SELECT 1 FROM shards WHERE shard = {} AND range_id = {} FOR UPDATE

-- name: advance_schedules
-- With a plain `=`, the planner hashes the whole table when a batch is more than about 0.5% of it.
UPDATE schedules SET cursor = given.column2, next_time = given.column3, record = given.column4
FROM (VALUES {rows}) AS given WHERE key = ANY (ARRAY[given.column1])

-- name: set_schedule_records
UPDATE schedules SET record = given.column2
FROM (VALUES {rows}) AS given WHERE key = ANY (ARRAY[given.column1])

-- name: end_transactions_of
-- A node frozen in the middle of sending a statement is not idle, so no time-out would free its locks.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = 'dueline ' || {} AND datname = current_database() AND usename = current_user
    AND xact_start IS NOT NULL

-- name: session
SELECT pg_backend_pid(), current_setting('server_encoding')

-- name: is_backend_at_work
-- One that waits for its client is not, unless it has only just answered. Null if this role may not see.
SELECT CASE WHEN state IS NOT NULL THEN
    wait_event_type IS DISTINCT FROM 'Client' OR coalesce(state_change > now() - interval '1 second', false) END
FROM pg_stat_activity WHERE pid = {} AND application_name = current_setting('application_name')

-- name: end_backends
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE pid = ANY ({}) AND application_name = current_setting('application_name') AND datname = current_database()

-- name: remove_troubles
-- It waits for no row, or it could deadlock with an invoker that is writing the same rows in another order.
DELETE FROM troubles {using} WHERE kind = {} AND key = {} AND EXISTS (
    SELECT 1 FROM troubles AS its WHERE its.kind = troubles.kind AND its.key = troubles.key AND its.time = {}
    FOR UPDATE SKIP LOCKED
)
