-- name: old_runs
SELECT nominal_time, key, suffix, shard, close_time, coalesce((
    SELECT max(position) FROM step_runs AS its
    WHERE its.nominal_time = runs.nominal_time AND its.key = runs.key AND its.suffix = runs.suffix
), 0) FROM runs
WHERE (nominal_time, key, suffix) > ({}, {}, {}) AND nominal_time < {} ORDER BY nominal_time, key, suffix LIMIT {}

-- name: old_violations
SELECT nominal_time, key, violation_type, step FROM violations WHERE shard = {} AND detected_time < {} LIMIT {}

-- name: old_tallies
SELECT day, key, step, violation_type, outcome FROM compliance WHERE shard = {} AND day < {} LIMIT {}

-- name: old_replies
SELECT key, request_id, time FROM requests WHERE shard = {} AND time < {} LIMIT {}

-- name: old_history
SELECT id FROM history WHERE shard = {} AND time < {} LIMIT {}

-- name: idle_schedules
SELECT key FROM schedules WHERE shard = {} AND idle_since < {} ORDER BY idle_since LIMIT {}

-- name: revisions_from
SELECT key, (SELECT min(revision) FROM eras AS its WHERE its.key = eras.key), record FROM eras
WHERE (key, revision) > ({}, {}) ORDER BY key, revision LIMIT {}
