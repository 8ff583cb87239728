-- name: newest_window_version
SELECT max(version) FROM windows

-- name: window_revisions
SELECT record FROM windows

-- name: window_versions
SELECT shard, version FROM window_versions

-- name: add_window_revisions
INSERT INTO windows ({columns}) VALUES {rows}

-- name: remove_window_revisions
DELETE FROM windows {using} WHERE version = {}

-- name: put_window_versions
INSERT INTO window_versions ({columns}) VALUES {rows}
ON CONFLICT (shard) DO UPDATE SET version = excluded.version

-- name: keys_with_waiting_starts
SELECT DISTINCT key FROM runs WHERE shard = {} AND close_time IS NULL AND state IN ('buffered', 'deferred')
