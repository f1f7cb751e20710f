"""The signal by which other packages learn that a run has stopped."""

from django.dispatch import Signal

run_stopped = Signal()
"""Sent once an executor has committed a run's stop, with `plan_id`, `outcome`, `kind` and `needs_person`.

It comes on a thread of the run, which a receiver must not hold up.
"""
