"""Sends commands and reads their replies."""

from .blocking_client import Client

__all__ = ["Client"]
