-- The steps of runs. `suffix` is that of the run, and `position` the step's in the run's definition.
CREATE TABLE step_runs (
    nominal_time {bigint} NOT NULL,
    key {text} NOT NULL,
    suffix {text} NOT NULL,
    position INTEGER NOT NULL,
    shard INTEGER NOT NULL,
    state {text} NOT NULL,
    wake_time {real},
    sent_time {real},
    close_time {real},
    record {blob} NOT NULL,
    PRIMARY KEY (nominal_time, key, suffix, position)
){in_key_order};
CREATE INDEX step_runs_by_wake_time ON step_runs (shard, wake_time) WHERE wake_time IS NOT NULL;
