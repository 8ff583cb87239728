-- name: count_schedules
SELECT status, next_time IS NULL, count(*) FROM schedules WHERE status <> 'deleted' AND {conditions} GROUP BY 1, 2

-- name: matching_keys
SELECT key FROM schedules WHERE status <> 'deleted' AND {conditions} ORDER BY key LIMIT {}

-- name: soonest_keys
SELECT key, next_time FROM schedules WHERE {conditions} ORDER BY next_time, key LIMIT {}

-- name: latest_states
SELECT state FROM runs WHERE key = {} ORDER BY nominal_time DESC, suffix DESC LIMIT {}

-- name: has_label
SELECT 1 FROM labels WHERE name = {} AND value = {} AND {conditions} LIMIT 1

-- name: labels_like
SELECT name, value FROM labels WHERE {conditions} GROUP BY name, value ORDER BY length(name || value) LIMIT {}

-- name: label_names
SELECT DISTINCT name FROM labels WHERE {conditions} ORDER BY name LIMIT {}

-- name: days_with_deadlines
WITH RECURSIVE days (day) AS (
    SELECT min(day) FROM compliance WHERE day >= {}
    UNION ALL
    SELECT (SELECT min(day) FROM compliance WHERE day > days.day) FROM days WHERE day IS NOT NULL
)
SELECT day FROM days WHERE day <= {}

-- name: due_by_day
SELECT day, CAST(sum(count) AS BIGINT) FROM compliance WHERE {conditions} GROUP BY day

-- name: breached_by_day
SELECT day, outcome, CAST(sum(count) AS BIGINT) FROM compliance WHERE outcome <> 'met' AND {conditions}
GROUP BY day, outcome

-- name: most_breached
SELECT key FROM compliance WHERE outcome <> 'met' AND {conditions}
GROUP BY key HAVING sum(count) > 0 ORDER BY sum(count) DESC, key LIMIT {}

-- name: keys_with_deadlines
SELECT DISTINCT key FROM compliance WHERE count > 0 AND {conditions} LIMIT {}

-- name: worst_groups
SELECT {group}, CAST(sum(due) AS BIGINT), CAST(sum(breached) AS BIGINT) FROM (
    SELECT {unit}, sum(count) AS due, sum(CASE WHEN outcome = 'met' THEN 0 ELSE count END) AS breached
    FROM compliance WHERE {conditions} GROUP BY 1
) AS compliance GROUP BY 1 HAVING sum(due) > 0 ORDER BY 3 DESC, 1 LIMIT {}
