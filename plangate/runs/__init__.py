"""Runs: the one execution of an approved plan, and its log."""
