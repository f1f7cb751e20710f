"""The signals by which other packages learn what runs and workers do."""

from django.dispatch import Signal

batch_prepared = Signal()
"""Sent with the `journal` and the `events` of a batch that changes a run's row, before anyone tries to commit it.

A receiver may return a function, which is called in the transaction that stores the batch. Other runs may share that.
"""

run_stopped = Signal()
"""Sent once an executor has committed a run's stop, with `plan_id`, `outcome`, `kind` and `needs_person`.

It comes on a thread of the run, which a receiver must not hold up.
"""

calls_held = Signal()
"""Sent in the same way once a run has begun to wait for a person, with `plan_id` and the `frames` that do."""

sweeping = Signal()
"""Sent twice a second with the `worker`, on a thread of its own, so that other packages can start their tasks."""

ended_after_erasure = Signal()
"""Sent with `plan_id` and the `artifacts` that it stored, when a call ends after its plan or look-up was erased."""
