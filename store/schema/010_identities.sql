-- Every change, written in the transaction that makes it. The janitor removes old rows.
CREATE TABLE history (
    id {serial} PRIMARY KEY,
    shard INTEGER NOT NULL,
    time {real} NOT NULL,
    kind {text} NOT NULL,
    key {text} NOT NULL,
    sender {text},
    record {blob} NOT NULL
);
CREATE INDEX history_by_key ON history (key, id);
CREATE INDEX history_by_age ON history (shard, time);

-- The roles of tokens and users. `identity` is such as "token:ci", and only a token has a `hash`.
CREATE TABLE grants (
    identity {text} NOT NULL,
    role {text} NOT NULL,
    namespaces {text},
    expires {real},
    hash {text} UNIQUE,
    time {real} NOT NULL,
    granted_by {text},
    PRIMARY KEY (identity, role)
){in_key_order};

-- The browsers that are signed in, by the hash of their cookie. That of DUELINE_TOKEN has no `token_hash`.
CREATE TABLE sessions (
    hash {text} PRIMARY KEY,
    token_hash {text} NOT NULL,
    expires {real} NOT NULL
){in_key_order};
CREATE INDEX sessions_by_token ON sessions (token_hash, expires);

-- With `signing_key`, a node vouches to the others for the sender of a message that it passes on.
ALTER TABLE installation ADD COLUMN signing_key {text};
ALTER TABLE installation ADD COLUMN enforces_roles INTEGER NOT NULL DEFAULT 0;
