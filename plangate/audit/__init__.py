"""Runs as an auditor reads them: in plain words, across plans, and call by call."""
