"""Tells people outside the console what has happened."""
