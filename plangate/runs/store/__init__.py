"""Stores each run's log of events, and its lease, which says which worker may drive it."""
