-- name: statuses_of_keys
SELECT key, status FROM schedules WHERE key IN ({keys})

-- name: keys_before
SELECT key, status FROM schedules WHERE key > {} AND key < {} ORDER BY key DESC LIMIT {}

-- name: keys_after
SELECT key, status FROM schedules WHERE key > {} AND key < {} ORDER BY key LIMIT {}

-- name: first_key_from
SELECT key FROM schedules WHERE key >= {} ORDER BY key LIMIT 1
