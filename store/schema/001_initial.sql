-- Records are msgpack. A column beside one repeats the part of it that is searched for.

CREATE TABLE installation (
    store_id {text} NOT NULL,
    shard_count INTEGER NOT NULL
);

CREATE TABLE shards (
    shard INTEGER PRIMARY KEY,
    owner {text},
    range_id {bigint} NOT NULL
);

CREATE TABLE nodes (
    name {text} PRIMARY KEY,
    expires {real} NOT NULL
);

CREATE TABLE shard_metadata (
    shard INTEGER PRIMARY KEY,
    record {blob} NOT NULL
);

CREATE TABLE schedules (
    key {text} PRIMARY KEY,
    shard INTEGER NOT NULL,
    status {text} NOT NULL,
    revision {bigint} NOT NULL,
    definition_revision {bigint} NOT NULL,
    cursor {bigint} NOT NULL,
    next_time {real},
    wake_time {real},
    idle_since {real},
    record {blob} NOT NULL
){in_key_order};
CREATE INDEX schedules_by_next_time ON schedules (shard, next_time) WHERE next_time IS NOT NULL;
CREATE INDEX schedules_by_wake_time ON schedules (shard, wake_time) WHERE wake_time IS NOT NULL;
CREATE INDEX schedules_by_idleness ON schedules (shard, idle_since) WHERE idle_since IS NOT NULL;

-- A schedule's revisions.
CREATE TABLE eras (
    key {text} NOT NULL,
    revision {bigint} NOT NULL,
    after_time {bigint} NOT NULL,
    record {blob} NOT NULL,
    definition {blob},
    PRIMARY KEY (key, revision)
){in_key_order};

CREATE TABLE labels (
    key {text} NOT NULL,
    name {text} NOT NULL,
    value {text} NOT NULL,
    PRIMARY KEY (key, name)
){in_key_order};
CREATE INDEX labels_by_value ON labels (name, value, key);

-- Ordered by time first, so that the rows of one burst share their pages.
-- `in_line` is 1 for a schedule's active runs.
CREATE TABLE runs (
    nominal_time {bigint} NOT NULL,
    key {text} NOT NULL,
    suffix {text} NOT NULL,
    shard INTEGER NOT NULL,
    state {text} NOT NULL,
    in_line INTEGER NOT NULL,
    wake_time {real},
    sent_time {real},
    close_time {real},
    record {blob} NOT NULL,
    PRIMARY KEY (nominal_time, key, suffix)
){in_key_order};
CREATE INDEX runs_by_schedule ON runs (key, nominal_time, suffix);
CREATE INDEX runs_open ON runs (shard, key, in_line) WHERE close_time IS NULL;
CREATE INDEX runs_by_wake_time ON runs (shard, wake_time) WHERE wake_time IS NOT NULL;

CREATE TABLE requests (
    key {text} NOT NULL,
    request_id {text} NOT NULL,
    shard INTEGER NOT NULL,
    time {real} NOT NULL,
    reply {blob} NOT NULL,
    PRIMARY KEY (key, request_id)
){in_key_order};
CREATE INDEX requests_by_time ON requests (shard, time);

CREATE TABLE outbox (
    shard INTEGER NOT NULL,
    sender {text} NOT NULL,
    time {real} NOT NULL,
    notice_id {text} NOT NULL,
    routing_key {text} NOT NULL,
    body {blob} NOT NULL,
    PRIMARY KEY (shard, sender, time, notice_id)
){in_key_order};

-- Dirty marks. The invoker adds one when a run with deadlines, or its schedule's revision, changes.
-- The monitor removes it.
CREATE TABLE touches (
    id {serial} PRIMARY KEY,
    shard INTEGER NOT NULL,
    key {text} NOT NULL,
    nominal_time {bigint}
);
CREATE INDEX touches_by_shard ON touches (shard, id);

CREATE TABLE deadlines (
    key {text} PRIMARY KEY,
    shard INTEGER NOT NULL,
    wake_time {real},
    record {blob} NOT NULL
){in_key_order};
CREATE INDEX deadlines_by_wake_time ON deadlines (shard, wake_time) WHERE wake_time IS NOT NULL;

CREATE TABLE violations (
    nominal_time {bigint} NOT NULL,
    key {text} NOT NULL,
    violation_type {text} NOT NULL,
    step {text} NOT NULL,
    shard INTEGER NOT NULL,
    day {text} NOT NULL,
    detected_time {real} NOT NULL,
    retracted INTEGER NOT NULL,
    margin {real},
    record {blob} NOT NULL,
    PRIMARY KEY (nominal_time, key, violation_type, step)
){in_key_order};
CREATE INDEX violations_by_schedule ON violations (key, nominal_time);
CREATE INDEX violations_by_age ON violations (shard, detected_time);

-- Daily totals, by the schedule's own calendar. They outlive the ledger.
CREATE TABLE compliance (
    day {text} NOT NULL,
    key {text} NOT NULL,
    step {text} NOT NULL,
    violation_type {text} NOT NULL,
    outcome {text} NOT NULL,
    shard INTEGER NOT NULL,
    count {bigint} NOT NULL,
    first_time {bigint} NOT NULL,
    last_time {bigint} NOT NULL,
    margin {real},
    margin_time {bigint} NOT NULL,
    PRIMARY KEY (day, key, step, violation_type, outcome)
){in_key_order};
CREATE INDEX compliance_by_age ON compliance (shard, day);
