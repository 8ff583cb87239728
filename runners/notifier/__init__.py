"""`dueline notify`: forwarding alarms."""
