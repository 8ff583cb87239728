"""What people write: schedule files, their parsers and schema, and imports from other schedulers."""
