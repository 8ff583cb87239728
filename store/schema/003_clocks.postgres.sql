-- The columns of the SQLite schema, where they are explained.

ALTER TABLE nodes ADD COLUMN standby_until DOUBLE PRECISION, ADD COLUMN clock_fault TEXT;

-- Logical replication needs a key.
CREATE TABLE clock_history (id INTEGER PRIMARY KEY DEFAULT 1, record BYTEA NOT NULL);
INSERT INTO clock_history (record) VALUES ('');
