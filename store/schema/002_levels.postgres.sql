-- The columns of the SQLite schema, where they are explained.

ALTER TABLE nodes ADD COLUMN level INTEGER NOT NULL DEFAULT 1, ADD COLUMN level_expires DOUBLE PRECISION;
ALTER TABLE installation ADD COLUMN required_level INTEGER NOT NULL DEFAULT 1, ADD COLUMN required_by TEXT;

-- An older node may have opened the store before the level rose, and have had no lease at that moment.
-- This refuses it one. A node treats a violated constraint as fatal, so it exits rather than tries again.
CREATE FUNCTION refuse_older_node() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    needed RECORD;
BEGIN
    SELECT required_level, required_by INTO needed FROM installation;
    IF NEW.level < needed.required_level THEN
        RAISE check_violation USING MESSAGE = concat(
            'the store needs nodes of feature level ', needed.required_level, ', because ', needed.required_by,
            ' has been used; this Dueline has level ', NEW.level, ', so upgrade it'
        );
    END IF;
    RETURN NEW;
END
$$;

-- A renewal is an INSERT too, whether or not the node has a row.
CREATE TRIGGER refuse_older_node BEFORE INSERT ON nodes FOR EACH ROW EXECUTE FUNCTION refuse_older_node();
