-- name: revisions_before
SELECT record FROM eras WHERE key = {} AND after_time < {} ORDER BY revision DESC LIMIT {}

-- name: revisions_following
SELECT record FROM eras WHERE key = {} AND revision > {} ORDER BY revision LIMIT {}

-- name: runs_back_from
-- Given one key, PostgreSQL may walk the whole ledger in time order. A range leaves it only one index.
SELECT record FROM runs WHERE key >= {} AND (key, nominal_time, suffix) < ({}, {}, {})
ORDER BY key DESC, nominal_time DESC, suffix DESC LIMIT {}

-- name: manual_runs_at
SELECT record FROM runs WHERE nominal_time = {} AND key = {} AND suffix > '' LIMIT {}

-- name: step_states
SELECT position, state FROM step_runs WHERE nominal_time = {} AND key = {} AND suffix = {}

-- name: violations_back_from
SELECT record FROM violations WHERE key >= {} AND (key, nominal_time) <= ({}, {})
ORDER BY key DESC, nominal_time DESC LIMIT {}

-- name: overdue_keys
SELECT key FROM (
    SELECT key, next_time FROM schedules WHERE shard = {} AND next_time <= {} ORDER BY next_time LIMIT {}
) AS overdue WHERE {conditions} ORDER BY next_time LIMIT {}

-- name: keys_with_cursor_after
SELECT key FROM (SELECT key, cursor, status FROM schedules LIMIT {}) AS first
WHERE cursor > {} AND status <> 'deleted' AND {conditions} LIMIT {}

-- name: keys_with_old_open_runs
-- Every run that has left the buffer and is still open has a wake time, or a step that has one.
SELECT key, state, min(coalesce(sent_time, nominal_time)) AS since FROM (
    SELECT key, state, sent_time, nominal_time, wake_time FROM runs WHERE shard = {} AND wake_time IS NOT NULL
    UNION ALL
    SELECT key, state, sent_time, nominal_time, wake_time FROM step_runs WHERE shard = {} AND wake_time IS NOT NULL
    ORDER BY wake_time LIMIT {}
) AS unfinished WHERE coalesce(sent_time, nominal_time) <= {} AND {conditions}
GROUP BY key, state ORDER BY since LIMIT {}

-- name: keys_with_bad_runs
SELECT key FROM (
    SELECT key, state, nominal_time, sent_time FROM runs
    WHERE nominal_time >= {} AND nominal_time <= {} ORDER BY nominal_time DESC LIMIT {}
) AS newest
WHERE (state IN ('skipped', 'missed', 'failed', 'timed_out', 'lost', 'deferred') OR sent_time > nominal_time + {})
    AND {conditions}
GROUP BY key ORDER BY sum(CASE WHEN state IN ('succeeded', 'sent') THEN 0 ELSE 1 END) DESC, key LIMIT {}

-- name: keys_with_violations
SELECT key FROM (
    SELECT key, retracted FROM violations WHERE shard = {} AND detected_time >= {}
    ORDER BY detected_time DESC LIMIT {}
) AS newest WHERE retracted = 0 AND {conditions} GROUP BY key ORDER BY count(*) DESC, key LIMIT {}

-- name: newest_keys
SELECT key FROM (
    SELECT key FROM runs WHERE nominal_time <= {} ORDER BY nominal_time DESC LIMIT {}
) AS newest WHERE {conditions} GROUP BY key LIMIT {}

-- name: running_runs
SELECT key, nominal_time, suffix, position FROM (
    SELECT key, nominal_time, suffix, 0 AS position, state, wake_time FROM runs
    WHERE shard = {} AND wake_time IS NOT NULL
    UNION ALL
    SELECT key, nominal_time, suffix, position, state, wake_time FROM step_runs
    WHERE shard = {} AND wake_time IS NOT NULL
    ORDER BY wake_time LIMIT {}
) AS unfinished WHERE state = 'running' LIMIT {}
