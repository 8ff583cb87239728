-- name: schedule_record
SELECT record FROM schedules WHERE key IN ({keys})

-- name: outcomes_in_span
-- A success is told by its columns, since its record may hold a large result.
SELECT key, nominal_time, suffix, close_time, CASE WHEN state <> 'succeeded' THEN record END FROM runs
WHERE key = {} AND nominal_time >= {} AND nominal_time <= {} AND suffix < 't'

-- name: dependants
SELECT upstream, key FROM dependencies WHERE upstream IN ({keys})

-- name: upstreams
SELECT key, upstream FROM dependencies WHERE key IN ({keys})

-- name: any_dependency
SELECT 1 FROM dependencies LIMIT 1

-- name: dependencies_after
SELECT key, upstream FROM dependencies WHERE (key, upstream) > ({}, {}) ORDER BY key, upstream LIMIT {}

-- name: shards_with_dependants
SELECT DISTINCT upstream, shard FROM dependencies WHERE upstream_hash % {} = {}

-- name: waiting_dependants_of
SELECT upstream, key FROM dependencies WHERE upstream = {} AND shard = {}
    AND (SELECT wake_time FROM schedules WHERE schedules.key = dependencies.key) IS NOT NULL

-- name: waiting_dependants
SELECT key FROM schedules WHERE shard = {} AND wake_time IS NOT NULL
    AND EXISTS (SELECT 1 FROM dependencies WHERE dependencies.key = schedules.key)
ORDER BY wake_time

-- name: remove_dependencies
DELETE FROM dependencies {using} WHERE key = {}

-- name: add_dependencies
INSERT INTO dependencies ({columns}) VALUES {rows}
