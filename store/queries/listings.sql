-- name: list_schedules
SELECT schedules.record, definition
FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.definition_revision
WHERE schedules.status <> 'deleted' AND {conditions} ORDER BY schedules.key LIMIT {}

-- name: list_runs
SELECT key, record FROM runs WHERE {conditions} ORDER BY nominal_time DESC, key DESC, suffix DESC LIMIT {}

-- name: list_violations
SELECT key, record FROM violations WHERE {conditions}
ORDER BY nominal_time DESC, key DESC, violation_type DESC, step DESC LIMIT {}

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
