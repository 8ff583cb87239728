-- Each row that these read or write belongs to one shard, and is found by that shard or by a schedule's key.

-- name: fences
SELECT shard, range_id FROM shards WHERE shard IN ({keys})

-- name: remove_later_runs
DELETE FROM runs {using} WHERE shard = {} AND key = {} AND suffix = '' AND nominal_time > {}

-- name: remove_later_steps
DELETE FROM step_runs {using} WHERE shard = {} AND key = {} AND suffix = '' AND nominal_time > {}

-- name: remove_later_violations
DELETE FROM violations {using} WHERE shard = {} AND key = {} AND nominal_time > {}

-- name: remove_later_tallies
DELETE FROM compliance {using} WHERE shard = {} AND key = {} AND first_time > {}

-- name: remove_later_troubles
DELETE FROM troubles {using}
WHERE kind IN ('failed', 'missed', 'breached') AND shard = {} AND key = {} AND nominal_time > {}

-- name: remove_all_revisions
DELETE FROM eras {using} WHERE key = {}

-- name: remove_labels
DELETE FROM labels {using} WHERE key = {}

-- name: remove_revisions
DELETE FROM eras {using} WHERE key = {} AND revision = {}

-- name: remove_runs
DELETE FROM runs {using} WHERE key = {} AND nominal_time = {} AND suffix = {}

-- name: remove_steps
DELETE FROM step_runs {using} WHERE key = {} AND nominal_time = {} AND suffix = {}

-- name: remove_violations
DELETE FROM violations {using} WHERE nominal_time = {} AND key = {} AND violation_type = {} AND step = {}

-- name: remove_tallies
DELETE FROM compliance {using} WHERE day = {} AND key = {} AND step = {} AND violation_type = {} AND outcome = {}

-- name: remove_replies
DELETE FROM requests {using} WHERE key = {} AND request_id = {} AND time = {}

-- name: remove_dirty_marks
DELETE FROM touches {using} WHERE shard = {} AND id = {}

-- name: remove_notices
DELETE FROM outbox {using} WHERE shard = {} AND sender = {} AND time = {} AND notice_id = {}

-- name: remove_troubles
DELETE FROM troubles {using} WHERE kind = {} AND key = {} AND time = {}

-- name: remove_history
DELETE FROM history {using} WHERE shard = {} AND id = {}

-- name: add_history
INSERT INTO history ({columns}) VALUES {rows}

-- name: put_schedules
INSERT INTO schedules ({columns}) VALUES {rows}
ON CONFLICT (key) DO UPDATE SET
    status = excluded.status, revision = excluded.revision, definition_revision = excluded.definition_revision,
    cursor = excluded.cursor, next_time = excluded.next_time, wake_time = excluded.wake_time,
    idle_since = excluded.idle_since, record = excluded.record

-- name: advance_schedules
UPDATE schedules SET cursor = given.column2, next_time = given.column3, record = given.column4
FROM (VALUES {rows}) AS given WHERE key = given.column1

-- name: set_schedule_records
UPDATE schedules SET record = given.column2 FROM (VALUES {rows}) AS given WHERE key = given.column1

-- name: add_revisions
INSERT INTO eras ({columns}) VALUES {rows}

-- name: add_labels
INSERT INTO labels ({columns}) VALUES {rows}

-- name: put_runs
INSERT INTO runs ({columns}) VALUES {rows}
ON CONFLICT (nominal_time, key, suffix) DO UPDATE SET
    state = excluded.state, in_line = excluded.in_line, wake_time = excluded.wake_time,
    sent_time = excluded.sent_time, close_time = excluded.close_time, record = excluded.record

-- name: put_step_runs
INSERT INTO step_runs ({columns}) VALUES {rows}
ON CONFLICT (nominal_time, key, suffix, position) DO UPDATE SET
    state = excluded.state, wake_time = excluded.wake_time,
    sent_time = excluded.sent_time, close_time = excluded.close_time, record = excluded.record

-- name: put_replies
INSERT INTO requests ({columns}) VALUES {rows}
ON CONFLICT (key, request_id) DO UPDATE SET time = excluded.time, reply = excluded.reply

-- name: add_dirty_marks
INSERT INTO touches ({columns}) VALUES {rows}

-- name: put_deadline_records
INSERT INTO deadlines ({columns}) VALUES {rows}
ON CONFLICT (key) DO UPDATE SET wake_time = excluded.wake_time, record = excluded.record

-- name: put_violations
INSERT INTO violations ({columns}) VALUES {rows}
ON CONFLICT (nominal_time, key, violation_type, step) DO UPDATE SET
    retracted = excluded.retracted, margin = excluded.margin, record = excluded.record

-- name: add_tallies
INSERT INTO compliance ({columns}) VALUES {rows}
ON CONFLICT (day, key, step, violation_type, outcome) DO UPDATE SET
    count = compliance.count + excluded.count,
    first_time = CASE WHEN excluded.first_time < compliance.first_time
        THEN excluded.first_time ELSE compliance.first_time END,
    last_time = CASE WHEN excluded.last_time > compliance.last_time
        THEN excluded.last_time ELSE compliance.last_time END,
    margin = CASE WHEN excluded.margin < compliance.margin THEN excluded.margin ELSE compliance.margin END,
    margin_time = CASE WHEN excluded.margin < compliance.margin
        THEN excluded.margin_time ELSE compliance.margin_time END

-- name: put_troubles
INSERT INTO troubles ({columns}) VALUES {rows}
ON CONFLICT (kind, key) DO UPDATE SET
    since = CASE WHEN excluded.success_time >= troubles.since OR excluded.since < troubles.since
        THEN excluded.since ELSE troubles.since END,
    success_time = excluded.success_time, time = excluded.time, nominal_time = excluded.nominal_time,
    run_id = excluded.run_id, outcome = excluded.outcome, cause = excluded.cause
WHERE excluded.time >= troubles.time AND (excluded.kind <> 'breached' OR excluded.nominal_time >= troubles.nominal_time)

-- name: add_notices
INSERT INTO outbox ({columns}) VALUES {rows} ON CONFLICT DO NOTHING

-- name: put_metadata
INSERT INTO shard_metadata ({columns}) VALUES {rows}
ON CONFLICT (shard) DO UPDATE SET record = excluded.record
