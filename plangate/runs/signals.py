"""The signals by which other packages learn that a run has stopped, or waits for a person."""

from django.dispatch import Signal

run_stopped = Signal()
"""Sent once an executor has committed a run's stop, with `plan_id`, `outcome`, `kind` and `needs_person`.

It comes on a thread of the run, which a receiver must not hold up.
"""

calls_held = Signal()
"""Sent in the same way once a run has begun to wait for a person, with `plan_id` and the `frames` that do."""

ended_after_erasure = Signal()
"""Sent with `plan_id` and the `artifacts` that it stored, when a call ends after its plan or look-up was erased."""
