"""`why`: says what became of one due time.

`reading` gathers the `Facts` from the store and the broker. The rest is pure, and starts at `explanation`.
"""
