-- name: set_signing_key
UPDATE installation SET signing_key = {} WHERE signing_key IS NULL

-- name: access_settings
SELECT signing_key, enforces_roles FROM installation

-- name: lock_access
UPDATE installation SET enforces_roles = enforces_roles

-- name: set_enforced
UPDATE installation SET enforces_roles = {}

-- name: all_grants
SELECT identity, role, namespaces, expires, time, granted_by FROM grants ORDER BY identity, role

-- name: grants_of
SELECT identity, role, namespaces, expires, time, granted_by FROM grants WHERE identity = {} ORDER BY role

-- name: grant_of_hash
SELECT identity, role, namespaces, expires, time, granted_by FROM grants WHERE hash = {}

-- name: put_grant
INSERT INTO grants (identity, role, namespaces, expires, hash, time, granted_by) VALUES ({}, {}, {}, {}, {}, {}, {})
ON CONFLICT (identity, role) DO UPDATE SET
    namespaces = excluded.namespaces, expires = excluded.expires, time = excluded.time, granted_by = excluded.granted_by

-- name: remove_grant
DELETE FROM grants WHERE identity = {} AND role = {}

-- name: token_of_session
SELECT token_hash FROM sessions WHERE hash = {} AND expires > {}

-- name: add_session
INSERT INTO sessions (hash, token_hash, expires) VALUES ({}, {}, {})

-- name: remove_session
DELETE FROM sessions WHERE hash = {}

-- name: remove_sessions_of
DELETE FROM sessions WHERE token_hash IN (SELECT hash FROM grants WHERE identity = {})

-- name: remove_old_sessions
DELETE FROM sessions WHERE expires <= {}

-- name: remove_surplus_sessions
DELETE FROM sessions WHERE token_hash = {} AND expires <= (
    SELECT expires FROM sessions WHERE token_hash = {} ORDER BY expires DESC LIMIT 1 OFFSET {}
)

-- name: add_access_history
-- The first shard's janitor prunes these.
INSERT INTO history (shard, time, kind, key, sender, record) VALUES (0, {}, 'access', {}, {}, {})

-- name: access_history
SELECT record FROM history WHERE key = {} ORDER BY id DESC LIMIT {}
