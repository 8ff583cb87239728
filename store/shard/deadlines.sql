-- name: dirty_marks
SELECT id, key, nominal_time FROM touches WHERE shard = {} ORDER BY id LIMIT {}

-- name: deadline_record
SELECT record FROM deadlines WHERE key = {}

-- name: deadlines_to_wake
SELECT record FROM deadlines WHERE shard = {} AND wake_time <= {} ORDER BY wake_time LIMIT {}

-- name: first_deadline_wake_time
SELECT min(wake_time) FROM deadlines WHERE shard = {} AND wake_time IS NOT NULL

-- name: violations_at
SELECT key, record FROM violations WHERE nominal_time = {} AND key = {}
