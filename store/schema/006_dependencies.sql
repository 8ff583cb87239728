-- A row for each upstream that a live schedule's `after` names. `key` and `shard` are the dependant's.
CREATE TABLE dependencies (
    key {text} NOT NULL,
    upstream {text} NOT NULL,
    shard INTEGER NOT NULL,
    upstream_hash {bigint} NOT NULL,
    PRIMARY KEY (key, upstream)
){in_key_order};
CREATE INDEX dependencies_by_upstream ON dependencies (upstream, shard, key);
