-- Every put and delete of a maintenance window. One shard writes them all, and every shard reads them.
CREATE TABLE windows (
    version {bigint} PRIMARY KEY,
    record {blob} NOT NULL
);

-- The version of the windows that each shard is known to obey. A put is answered once all have its version.
CREATE TABLE window_versions (
    shard INTEGER PRIMARY KEY,
    version {bigint} NOT NULL
);
