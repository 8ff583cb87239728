-- name: create_log_totals
-- It has one row. Every writer locks it first, so nodes write logs one at a time.
CREATE TABLE IF NOT EXISTS log_totals (id INTEGER PRIMARY KEY, last_log_id BIGINT NOT NULL, stored_bytes BIGINT NOT NULL)

-- name: create_log_tables
CREATE TABLE IF NOT EXISTS log_records (
    id {bigint} PRIMARY KEY,
    run_id {text} NOT NULL,
    try_number INTEGER NOT NULL,
    watched_as {text},
    updated_time {real} NOT NULL,
    record {blob} NOT NULL
);
CREATE INDEX IF NOT EXISTS log_records_by_run ON log_records (run_id, try_number, id);
CREATE INDEX IF NOT EXISTS log_records_by_time ON log_records (updated_time);
CREATE INDEX IF NOT EXISTS log_records_of_watched_jobs ON log_records (watched_as) WHERE watched_as IS NOT NULL;
CREATE TABLE IF NOT EXISTS log_segments (
    log_id {bigint} NOT NULL,
    end_offset {bigint} NOT NULL,
    size INTEGER NOT NULL,
    arrival_time {real} NOT NULL,
    data {blob} NOT NULL,
    PRIMARY KEY (log_id, end_offset)
);
INSERT INTO log_totals (id, last_log_id, stored_bytes) VALUES (1, 0, 0)
