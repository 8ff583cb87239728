-- name: run
SELECT record FROM runs WHERE nominal_time = {} AND key = {} AND suffix = {}

-- name: active_runs
SELECT key, record FROM runs WHERE shard = {} AND key = {} AND in_line = 1 AND close_time IS NULL

-- name: other_runs
SELECT record FROM runs WHERE shard = {} AND key = {} AND in_line = 0 AND close_time IS NULL LIMIT {}

-- name: runs_dropped_since
SELECT record FROM runs
WHERE key = {} AND nominal_time >= {} AND close_time > {} AND state IN ('skipped', 'missed')

-- name: times_not_to_repeat
SELECT nominal_time FROM runs
WHERE key = {} AND nominal_time >= {} AND nominal_time <= {} AND suffix NOT LIKE 't%'
    AND (state IN ('succeeded', 'sent') OR close_time IS NULL)

-- name: runs_at_time
SELECT record FROM runs WHERE nominal_time = {} AND key = {}

-- name: runs_maybe_repaired
SELECT record FROM runs
WHERE key = {} AND nominal_time >= {} AND nominal_time <= {} AND suffix < 't'
    AND (suffix >= 'r' OR state NOT IN ('succeeded', 'sent'))

-- name: runs_to_wake
SELECT key, nominal_time, suffix, 0, wake_time FROM runs WHERE shard = {} AND wake_time <= {}
UNION ALL
SELECT key, nominal_time, suffix, position, wake_time FROM step_runs WHERE shard = {} AND wake_time <= {}
ORDER BY wake_time LIMIT {}

-- name: first_run_wake_time
SELECT min(wake_time) FROM runs WHERE shard = {} AND wake_time IS NOT NULL
UNION ALL
SELECT min(wake_time) FROM step_runs WHERE shard = {} AND wake_time IS NOT NULL

-- name: open_runs_in_state
-- A step that has been sent, and is still open, has a wake time.
SELECT key, nominal_time, suffix, 0 FROM runs WHERE shard = {} AND close_time IS NULL AND state = {}
UNION ALL
SELECT key, nominal_time, suffix, position FROM step_runs WHERE shard = {} AND wake_time IS NOT NULL AND state = {}

-- name: count_open_runs
SELECT state, count(*) FROM runs WHERE shard = {} AND close_time IS NULL GROUP BY state

-- name: runs_in_span
SELECT key, nominal_time, record FROM runs
WHERE key = {} AND nominal_time > {} AND nominal_time <= {} AND suffix < 't' ORDER BY nominal_time LIMIT {}

-- name: oldest_sent_time
SELECT min(sent_time) FROM runs WHERE shard = {} AND close_time IS NULL AND state = {}

-- name: last_automatic_run_by
SELECT record FROM runs WHERE key = {} AND suffix = '' AND nominal_time <= {} ORDER BY nominal_time DESC LIMIT 1

-- name: closed_automatic_runs_after
SELECT record FROM runs
WHERE key = {} AND suffix = '' AND nominal_time > {} AND close_time IS NOT NULL AND state <> 'skipped'

-- name: step_run
SELECT record FROM step_runs WHERE nominal_time = {} AND key = {} AND suffix = {} AND position = {}

-- name: steps_of_run
SELECT record FROM step_runs
WHERE nominal_time = {} AND key = {} AND suffix = {} AND position > {} ORDER BY position LIMIT {}
