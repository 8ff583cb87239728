-- name: required_level
SELECT required_level, required_by FROM installation

-- name: require_level
UPDATE installation SET required_level = {}, required_by = {} WHERE required_level < {}

-- name: refuse_first_release
-- That release knows nothing of levels. This column is all that it checks at its start.
UPDATE migrations SET oldest_reader = 2 WHERE version = 2

-- name: fence_unserved_shards
UPDATE shards SET range_id = range_id + 1
WHERE owner IS NULL OR owner IN (SELECT name FROM nodes WHERE expires <= {})

-- name: lock_nodes
-- Only PostgreSQL runs this. Renewals wait for it, and reads do not.
LOCK TABLE nodes IN SHARE ROW EXCLUSIVE MODE
