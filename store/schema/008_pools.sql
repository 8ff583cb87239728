-- A pool's key is "pool:NAMESPACE/NAME". The shard of that key writes its row and its grants.
CREATE TABLE pools (
    key {text} PRIMARY KEY,
    shard INTEGER NOT NULL,
    record {blob} NOT NULL
){in_key_order};
CREATE INDEX pools_by_shard ON pools (shard);

-- A grant occupies a slot while the ledger's run has the request of this number, and has not ended it.
CREATE TABLE pool_grants (
    pool {text} NOT NULL,
    run_id {text} NOT NULL,
    number INTEGER NOT NULL,
    try_number INTEGER NOT NULL,
    key {text} NOT NULL,
    queue {text} NOT NULL,
    time {real} NOT NULL,
    is_paced INTEGER NOT NULL,
    PRIMARY KEY (pool, run_id, number)
){in_key_order};

-- The tries that wait for a pool. A schedule's shard writes a row together with its run.
CREATE TABLE pool_waiters (
    run_id {text} PRIMARY KEY,
    number INTEGER NOT NULL,
    try_number INTEGER NOT NULL,
    pool {text} NOT NULL,
    key {text} NOT NULL,
    queue {text} NOT NULL,
    backfill INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    latest_start {real} NOT NULL,
    since {real} NOT NULL,
    tie_break {bigint} NOT NULL
){in_key_order};
CREATE INDEX pool_waiters_in_order ON pool_waiters (pool, backfill, rank, latest_start, since, tie_break, run_id);
CREATE INDEX pool_waiters_by_queue ON pool_waiters (pool, queue, backfill, rank, latest_start, since, tie_break, run_id);
