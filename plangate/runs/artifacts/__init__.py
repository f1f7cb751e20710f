"""Artifacts: files and large values that are stored outside a run's log."""
