"""Content that lives outside the log."""
