-- name: list_history
SELECT id, time, kind, key, record FROM history WHERE {conditions} ORDER BY id DESC LIMIT {}
