"""The transport that talks to RabbitMQ."""
