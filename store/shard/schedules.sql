-- name: schedule
SELECT schedules.record, definition
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.key IN ({keys})

-- name: small_schedule
SELECT schedules.key, length(schedules.record) + length(definition),
    CASE WHEN length(schedules.record) + length(definition) <= 8192 THEN schedules.record END,
    CASE WHEN length(schedules.record) + length(definition) <= 8192 THEN definition END
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.key IN ({keys})

-- name: definition
SELECT key, revision, definition FROM eras WHERE key = {} AND revision = {} AND definition IS NOT NULL

-- name: cursors_due
SELECT key, revision, cursor, next_time FROM schedules
WHERE shard = {} AND next_time <= {} ORDER BY next_time LIMIT {}

-- name: cursor
SELECT schedules.key, schedules.revision, cursor, next_time, definition
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.key IN ({keys}) AND next_time IS NOT NULL AND definition IS NOT NULL

-- name: schedules_to_wake
SELECT key FROM schedules WHERE shard = {} AND wake_time <= {} ORDER BY wake_time LIMIT {}

-- name: first_schedule_wake_time
SELECT min(wake_time) FROM schedules WHERE shard = {} AND wake_time IS NOT NULL

-- name: reply
SELECT key, request_id, reply FROM requests WHERE key = {} AND request_id = {} AND time > {}

-- name: furthest_cursor
SELECT max(cursor) FROM schedules WHERE status != 'deleted'

-- name: revisions_after
SELECT key, record FROM eras WHERE key = {} AND revision > {} ORDER BY revision

-- name: schedule_keys
SELECT key FROM schedules WHERE key > {} ORDER BY key LIMIT {}
