-- name: unsent_notices
SELECT time, notice_id, routing_key, body FROM outbox WHERE shard = {} AND sender = {} ORDER BY time, notice_id LIMIT {}
