-- name: count_schedules
SELECT status, next_time IS NULL, count(*) FROM schedules WHERE status <> 'deleted' AND {conditions} GROUP BY 1, 2

-- name: matching_keys
SELECT key FROM schedules WHERE status <> 'deleted' AND {conditions} ORDER BY key LIMIT {}

-- name: soonest_keys
SELECT key, next_time FROM schedules WHERE {conditions} ORDER BY next_time, key LIMIT {}

-- name: latest_states
SELECT state FROM runs WHERE key = {} ORDER BY nominal_time DESC, suffix DESC LIMIT {}

-- name: daily_compliance
SELECT day, outcome, CAST(sum(count) AS BIGINT) FROM compliance WHERE {conditions} GROUP BY day, outcome

-- name: most_breached
SELECT key, CAST(sum(count) AS BIGINT) FROM compliance WHERE outcome <> 'met' AND {conditions}
GROUP BY key HAVING sum(count) > 0 ORDER BY 2 DESC, key LIMIT {}
