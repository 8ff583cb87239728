-- What a schedule's deadlines depend on, and how each stood when the monitor last looked. A row with the
-- nominal time 0 is for any setback of the ancestor. The monitor of `shard` writes and polls them.
CREATE TABLE ancestor_marks (
    key {text} NOT NULL,
    ancestor {text} NOT NULL,
    nominal_time {bigint} NOT NULL,
    fingerprint {bigint} NOT NULL,
    shard INTEGER NOT NULL,
    PRIMARY KEY (key, ancestor, nominal_time)
){in_key_order};
CREATE INDEX ancestor_marks_by_shard ON ancestor_marks (shard, ancestor, nominal_time, fingerprint);

-- By when a run or a step that has a pool must start, for the deadlines of `dependant`, whose monitor writes it.
CREATE TABLE latest_starts (
    dependant {text} NOT NULL,
    key {text} NOT NULL,
    nominal_time {bigint} NOT NULL,
    step {text} NOT NULL,
    time {real} NOT NULL,
    PRIMARY KEY (dependant, key, nominal_time, step)
){in_key_order};
CREATE INDEX latest_starts_by_job ON latest_starts (key, nominal_time, step, time);
