-- name: shards
SELECT shard, owner, range_id FROM shards ORDER BY shard

-- name: lease_ends
SELECT shard, expires FROM shards JOIN nodes ON nodes.name = shards.owner

-- name: lock_shard
SELECT 1 FROM shards WHERE shard = {} AND range_id = {}

-- name: take_shard
UPDATE shards SET owner = {}, range_id = {}, noted_range_id = CASE WHEN noted_range_id = range_id THEN {} ELSE 0 END
WHERE shard = {}

-- name: release_shard
UPDATE shards SET owner = NULL WHERE shard = {} AND range_id = {}

-- name: release_shards_of
UPDATE shards SET owner = NULL WHERE owner = {}

-- name: renew_lease
INSERT INTO nodes (name, expires, level, level_expires, standby_until, clock_fault) VALUES ({}, {}, {}, {}, {}, {})
ON CONFLICT (name) DO UPDATE
SET expires = excluded.expires, level = excluded.level, level_expires = excluded.level_expires,
    standby_until = excluded.standby_until, clock_fault = excluded.clock_fault

-- name: serving_nodes
SELECT name FROM nodes WHERE expires > {} AND (standby_until IS NULL OR level_expires <> expires)

-- name: clock_faults
SELECT name, clock_fault FROM nodes WHERE standby_until > {} AND clock_fault IS NOT NULL ORDER BY name

-- name: live_levels
-- A node of level 1 leaves the other columns as a newer node of its name wrote them, and then they do not count.
SELECT name, CASE WHEN level_expires = expires THEN level ELSE 1 END FROM nodes
WHERE coalesce(CASE WHEN level_expires = expires THEN standby_until END, expires) > {}

-- name: remove_node
DELETE FROM nodes WHERE name = {} OR expires < {}

-- name: remove_nodes_past
DELETE FROM nodes WHERE coalesce(standby_until, expires) > {}

-- name: remove_all_nodes
DELETE FROM nodes

-- name: metadata
SELECT shard, record FROM shard_metadata
