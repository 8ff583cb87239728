"""Takes starts from work queues, runs their tasks, and reports on them."""

from .worker import Worker

__all__ = ["Worker"]
