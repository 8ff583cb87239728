-- name: troubles_of
SELECT kind, since, time, nominal_time, run_id, outcome, cause FROM troubles
WHERE kind IN ('failed', 'missed', 'breached', 'paused') AND key = {}

-- name: troubled_keys
SELECT key FROM troubles WHERE kind = {} AND key > {} AND since <= {} AND {conditions} ORDER BY key LIMIT {}

-- name: troubles_after
SELECT troubles.key, troubles.shard, CASE WHEN length(record) <= 8192 THEN record END,
    CASE WHEN kind = 'missed' THEN ({newest_state}) END, kind, since, time, nominal_time, run_id, outcome, cause
FROM (SELECT * FROM troubles WHERE (kind, key) > ({}, {}) ORDER BY kind, key LIMIT {}) AS troubles
JOIN schedules ON schedules.key = troubles.key ORDER BY kind, troubles.key

-- name: schedules_to_survey
SELECT key, shard, CASE WHEN length(record) <= 8192 THEN record END, ({newest_state}),
    (SELECT 1 FROM violations WHERE violations.key = schedules.key LIMIT 1)
FROM schedules WHERE key > {} ORDER BY key LIMIT {}

-- name: unnoted_shards
SELECT shard FROM shards WHERE noted_range_id <> range_id

-- name: set_shard_noted
UPDATE shards SET noted_range_id = range_id WHERE shard = {} AND range_id = {}
