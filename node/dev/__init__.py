"""`dueline dev`: a node with a private RabbitMQ, a live log, and an address for other commands."""
