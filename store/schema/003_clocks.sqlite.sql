-- A node that stands by reads from the broker but takes no shards. Its `expires` has passed, so that
-- a node that does not know these columns leaves it no share of them.
ALTER TABLE nodes ADD COLUMN standby_until REAL;
ALTER TABLE nodes ADD COLUMN clock_fault TEXT;

-- It has one row, whose record is empty until a node has trusted the time.
CREATE TABLE clock_history (record BLOB NOT NULL);
INSERT INTO clock_history VALUES (x'');
