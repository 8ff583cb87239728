-- name: log_totals
SELECT last_log_id, stored_bytes FROM log_totals

-- name: add_to_log_totals
UPDATE log_totals SET last_log_id = last_log_id + {}, stored_bytes = stored_bytes + {}

-- name: logs_of_try
SELECT record FROM log_records WHERE run_id = {} AND try_number = {} ORDER BY id

-- name: logged_tries
SELECT DISTINCT try_number FROM log_records WHERE run_id = {} ORDER BY try_number LIMIT {}

-- name: watched_run
SELECT run_id FROM log_records WHERE watched_as = {} LIMIT 1

-- name: put_logs
INSERT INTO log_records (id, run_id, try_number, watched_as, updated_time, record) VALUES {rows}
ON CONFLICT (id) DO UPDATE SET updated_time = excluded.updated_time, record = excluded.record

-- name: oldest_logs
SELECT record FROM log_records WHERE updated_time < {} ORDER BY updated_time LIMIT {}

-- name: remove_logs
DELETE FROM log_records {using} WHERE id = {}

-- name: add_log_segments
INSERT INTO log_segments (log_id, end_offset, size, arrival_time, data) VALUES {rows}

-- name: log_segment_sizes
SELECT end_offset, size FROM log_segments WHERE log_id = {} AND end_offset > {} ORDER BY end_offset LIMIT {}

-- name: log_segments
SELECT end_offset - size, data, arrival_time FROM log_segments
WHERE log_id = {} AND end_offset > {} AND end_offset <= {} ORDER BY end_offset

-- name: measure_log_segments
SELECT count(*), coalesce(sum(size), 0) FROM log_segments
WHERE log_id = {} AND end_offset > {} AND end_offset <= {} AND end_offset - size >= {}

-- name: cut_log_segments
DELETE FROM log_segments WHERE log_id = {} AND end_offset > {} AND end_offset <= {} AND end_offset - size >= {}

-- name: remove_log_segments
DELETE FROM log_segments {using} WHERE log_id = {}
