-- Notes of what has gone wrong with a schedule, so that `doctor` finds it among any number of them, and after
-- its runs have been pruned. The invoker and the monitor write a row, and the janitor removes it once it is over.
CREATE TABLE troubles (
    kind {text} NOT NULL,
    key {text} NOT NULL,
    shard INTEGER NOT NULL,
    success_time {real} NOT NULL,
    since {real} NOT NULL,
    time {real} NOT NULL,
    nominal_time {bigint} NOT NULL,
    run_id {text},
    outcome {text} NOT NULL,
    cause {text},
    PRIMARY KEY (kind, key)
){in_key_order};

-- While it equals `range_id`, all of the shard's troubles are noted. An older node that takes the shard leaves it behind.
ALTER TABLE shards ADD COLUMN noted_range_id {bigint} NOT NULL DEFAULT 0;
