-- name: schedule_keys
SELECT key FROM schedules WHERE key > ? ORDER BY key LIMIT ?

-- name: last_automatic_run_by
SELECT record FROM runs WHERE key = ? AND suffix = '' AND nominal_time <= ? ORDER BY nominal_time DESC LIMIT 1

-- name: closed_automatic_runs_after
SELECT record FROM runs
WHERE key = ? AND suffix = '' AND nominal_time > ? AND close_time IS NOT NULL AND state <> 'skipped'

-- name: clear_later_runs
DELETE FROM runs WHERE key = ? AND suffix = '' AND nominal_time > ?

-- name: clear_later_violations
DELETE FROM violations WHERE key = ? AND nominal_time > ?

-- name: clear_later_tallies
DELETE FROM compliance WHERE key = ? AND first_time > ?
