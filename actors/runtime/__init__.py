"""What every actor runs on: its thread and supervisor, its inbox, publishing, and the barrier."""
