-- name: installation
SELECT store_id, shard_count FROM installation

-- name: add_installation
INSERT INTO installation (store_id, shard_count) VALUES (?, ?)

-- name: add_shard
INSERT INTO shards (shard, range_id) VALUES (?, ?)

-- name: shards
SELECT shard, owner, range_id FROM shards ORDER BY shard

-- name: take_shard
UPDATE shards SET owner = ?, range_id = range_id + ? WHERE shard = ? AND range_id = ? RETURNING range_id

-- name: release_shard
UPDATE shards SET owner = NULL WHERE shard = ? AND range_id = ?

-- name: release_shards_of
UPDATE shards SET owner = NULL WHERE owner = ?

-- name: range_id
SELECT shard, range_id FROM shards WHERE shard IN (?)

-- name: renew_lease
INSERT INTO nodes (name, expires, level, level_expires) VALUES (?, ?, ?, ?)
ON CONFLICT (name) DO UPDATE
SET expires = excluded.expires, level = excluded.level, level_expires = excluded.level_expires

-- name: live_nodes
SELECT name FROM nodes WHERE expires > ?

-- name: live_levels
SELECT name, CASE WHEN level_expires = expires THEN level ELSE 1 END FROM nodes WHERE expires > ?

-- name: remove_node
DELETE FROM nodes WHERE name = ? OR expires < ?

-- name: remove_all_nodes
DELETE FROM nodes

-- name: put_metadata
INSERT INTO shard_metadata (shard, record) VALUES (?, ?)
ON CONFLICT (shard) DO UPDATE SET record = excluded.record

-- name: metadata
SELECT shard, record FROM shard_metadata
