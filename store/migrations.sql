-- name: create_migrations
CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY, oldest_reader INTEGER NOT NULL)

-- name: schema_version
SELECT coalesce(max(version), 0), coalesce(max(oldest_reader), 0) FROM migrations

-- name: add_migration
INSERT INTO migrations (version, oldest_reader) VALUES ({}, {})

-- name: installation
SELECT store_id, shard_count FROM installation

-- name: add_installation
INSERT INTO installation (store_id, shard_count) VALUES ({}, {})

-- name: add_shards
INSERT INTO shards (shard, range_id) VALUES {rows}
