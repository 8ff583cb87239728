-- A node of level 1 writes only `expires`. So `level` counts only while `level_expires` equals it, and
-- such a node does not inherit the level of a newer one whose name it has taken.
ALTER TABLE nodes ADD COLUMN level INTEGER NOT NULL DEFAULT 1;
ALTER TABLE nodes ADD COLUMN level_expires REAL;

-- The lowest level that a node must have, and the feature whose use raised it.
ALTER TABLE installation ADD COLUMN required_level INTEGER NOT NULL DEFAULT 1;
ALTER TABLE installation ADD COLUMN required_by TEXT;
