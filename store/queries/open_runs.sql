-- name: count_open_by_state
SELECT state, count(*) FROM runs WHERE close_time IS NULL AND {conditions} GROUP BY state

-- name: open_run_keys
SELECT key, nominal_time, suffix FROM runs WHERE close_time IS NULL AND {conditions}
ORDER BY state <> 'running', nominal_time, key, suffix LIMIT {} OFFSET {}

-- name: open_backfills
SELECT suffix FROM runs WHERE close_time IS NULL AND {conditions} AND substr(suffix, 1, 1) = 'b'

-- name: backfill_states
SELECT suffix, state, count(*), min(nominal_time), max(nominal_time) FROM runs
WHERE {conditions} GROUP BY suffix, state
