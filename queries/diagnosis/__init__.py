"""Says what became of one due time (`why`), and what is wrong with a system (`doctor`)."""
