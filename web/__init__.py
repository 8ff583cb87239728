"""Serves the node's HTTP port: health, metrics, the API and the dashboard."""
