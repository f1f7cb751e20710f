from django.dispatch import Signal

recorded = Signal()
"""Sent with `plan` and `record` for each record of a plan's log, inside the transaction that stores it."""
