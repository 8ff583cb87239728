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

-- name: ancestor_marks
SELECT DISTINCT ancestor, nominal_time, fingerprint FROM ancestor_marks WHERE shard = {}

-- name: holders_of_mark
SELECT key FROM ancestor_marks WHERE shard = {} AND ancestor = {} AND nominal_time = {} AND fingerprint = {}

-- name: latest_start
SELECT key, nominal_time, step, time FROM latest_starts
WHERE key = {} AND nominal_time = {} AND step = {} ORDER BY time LIMIT 1

-- name: remove_ancestor_marks
DELETE FROM ancestor_marks {using} WHERE key = {}

-- name: remove_latest_starts
DELETE FROM latest_starts {using} WHERE dependant = {}

-- name: add_ancestor_marks
INSERT INTO ancestor_marks ({columns}) VALUES {rows}

-- name: add_latest_starts
INSERT INTO latest_starts ({columns}) VALUES {rows}
