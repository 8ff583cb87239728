-- name: clock_history
SELECT record FROM clock_history

-- name: replace_clock_history
UPDATE clock_history SET record = {} WHERE record = {}

-- name: keys_to_repair
-- Those with a cursor, a revision or a wake time past the time, with open runs, or with deadlines.
SELECT schedules.key FROM schedules JOIN eras ON eras.key = schedules.key AND eras.revision = schedules.revision
WHERE shard = {} AND (cursor > {} OR after_time > {} OR wake_time > {})
UNION SELECT key FROM runs WHERE shard = {} AND close_time IS NULL
UNION SELECT key FROM deadlines WHERE shard = {}
