-- name: schedule
SELECT schedules.record, definition
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.key IN (?)

-- name: small_schedule
SELECT schedules.key, length(schedules.record) + length(definition),
    CASE WHEN length(schedules.record) + length(definition) <= 8192 THEN schedules.record END,
    CASE WHEN length(schedules.record) + length(definition) <= 8192 THEN definition END
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.key IN (?)

-- name: put_schedule
INSERT INTO schedules (key, shard, status, revision, definition_revision, cursor, next_time, wake_time, idle_since, record)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (key) DO UPDATE SET
    status = excluded.status, revision = excluded.revision, definition_revision = excluded.definition_revision,
    cursor = excluded.cursor, next_time = excluded.next_time, wake_time = excluded.wake_time,
    idle_since = excluded.idle_since, record = excluded.record

-- name: advance_schedule
UPDATE schedules SET cursor = given.column2, next_time = given.column3, record = given.column4
FROM (VALUES (?, ?, ?, ?)) AS given WHERE key = given.column1

-- name: set_schedule_record
UPDATE schedules SET record = given.column2 FROM (VALUES (?, ?)) AS given WHERE key = given.column1

-- name: definition
SELECT key, revision, definition FROM eras WHERE key = ? AND revision = ? AND definition IS NOT NULL

-- name: add_era
INSERT INTO eras (key, revision, after_time, record, definition) VALUES (?, ?, ?, ?, ?)

-- name: clear_labels
DELETE FROM labels WHERE key = ?

-- name: add_label
INSERT INTO labels (key, name, value) VALUES (?, ?, ?)

-- name: cursors_due
SELECT key, revision, cursor, next_time FROM schedules
WHERE shard = ? AND next_time <= ? ORDER BY next_time LIMIT ?

-- name: cursor
SELECT schedules.key, schedules.revision, cursor, next_time, definition
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.key IN (?) AND next_time IS NOT NULL AND definition IS NOT NULL

-- name: schedules_to_wake
SELECT key FROM schedules WHERE shard = ? AND wake_time <= ? ORDER BY wake_time LIMIT ?

-- name: first_schedule_wake_time
SELECT min(wake_time) FROM schedules WHERE shard = ? AND wake_time IS NOT NULL

-- name: reply
SELECT key, request_id, reply FROM requests WHERE key = ? AND request_id = ? AND time > ?

-- name: put_reply
INSERT INTO requests (key, request_id, shard, time, reply) VALUES (?, ?, ?, ?, ?)
ON CONFLICT (key, request_id) DO UPDATE SET time = excluded.time, reply = excluded.reply

-- name: furthest_cursor
SELECT max(cursor) FROM schedules WHERE status != 'deleted'

-- name: list_schedules
SELECT schedules.record, definition
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.status <> 'deleted' AND {conditions} ORDER BY schedules.key LIMIT ?

-- name: eras_after
SELECT key, record FROM eras WHERE key = ? AND revision > ? ORDER BY revision
