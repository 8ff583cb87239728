-- name: add_touch
INSERT INTO touches (shard, key, nominal_time) VALUES (?, ?, ?)

-- name: touches
SELECT id, key, nominal_time FROM touches WHERE shard = ? ORDER BY id LIMIT ?

-- name: remove_touch
DELETE FROM touches WHERE id = ?

-- name: deadline_record
SELECT record FROM deadlines WHERE key = ?

-- name: deadlines_to_wake
SELECT record FROM deadlines WHERE shard = ? AND wake_time <= ? ORDER BY wake_time LIMIT ?

-- name: first_deadline_wake_time
SELECT min(wake_time) FROM deadlines WHERE shard = ? AND wake_time IS NOT NULL

-- name: put_deadline_record
INSERT INTO deadlines (key, shard, wake_time, record) VALUES (?, ?, ?, ?)
ON CONFLICT (key) DO UPDATE SET wake_time = excluded.wake_time, record = excluded.record

-- name: violations_at
SELECT key, record FROM violations WHERE nominal_time = ? AND key = ?

-- name: put_violation
INSERT INTO violations (nominal_time, key, violation_type, step, shard, day, detected_time, retracted, margin, record)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (nominal_time, key, violation_type, step) DO UPDATE SET
    retracted = excluded.retracted, margin = excluded.margin, record = excluded.record

-- name: list_violations
SELECT key, record FROM violations WHERE {conditions}
ORDER BY nominal_time DESC, key DESC, violation_type DESC, step DESC LIMIT ?

-- name: add_tally
INSERT INTO compliance (day, key, step, violation_type, outcome, shard, count, first_time, last_time, margin, margin_time)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (day, key, step, violation_type, outcome) DO UPDATE SET
    count = compliance.count + excluded.count,
    first_time = CASE WHEN excluded.first_time < compliance.first_time
        THEN excluded.first_time ELSE compliance.first_time END,
    last_time = CASE WHEN excluded.last_time > compliance.last_time
        THEN excluded.last_time ELSE compliance.last_time END,
    margin = CASE WHEN excluded.margin < compliance.margin THEN excluded.margin ELSE compliance.margin END,
    margin_time = CASE WHEN excluded.margin < compliance.margin
        THEN excluded.margin_time ELSE compliance.margin_time END

-- name: compliance_counts
SELECT {group}, step, violation_type, outcome, CAST(sum(count) AS BIGINT) FROM compliance WHERE {conditions}
GROUP BY 1, step, violation_type, outcome

-- name: worst_margins
SELECT grouped, step, violation_type, margin, key, margin_time FROM (
    SELECT *, row_number() OVER (PARTITION BY grouped, step, violation_type ORDER BY margin, margin_time) AS place
    FROM (
        SELECT {group} AS grouped, step, violation_type, margin, key, margin_time FROM (
            SELECT day, key, step, violation_type, margin, margin_time FROM compliance WHERE margin IS NOT NULL
            UNION ALL
            SELECT day, key, step, violation_type, margin, nominal_time
            FROM violations WHERE margin IS NOT NULL AND retracted = 0
        ) AS compliance WHERE {conditions}
    ) AS margins
) AS ranked WHERE place = 1
