"""The pure part of routines."""
