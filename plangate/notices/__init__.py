"""Tells people and other systems what has happened, by notices and webhooks."""
