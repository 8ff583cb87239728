"""What `dueline dev` adds to a node: a private RabbitMQ, a live log, and an address for other commands."""
