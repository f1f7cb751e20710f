"""The signals by which other packages learn what runs and workers do."""

from django.dispatch import Signal

batch_prepared = Signal()
"""Sent before a commit that changes a run's row, with the run's `journal` (its log and state) and the new `events`.

A receiver may return a function, which is called in the transaction that stores them. Other runs may share that.
"""

run_stopped = Signal()
"""Sent once a worker has committed a run's stop, with `plan_id`, `outcome`, the stop's `kind` and `needs_person`.

It comes on a thread of the run, which a receiver must not hold up.
"""

calls_held = Signal()
"""Sent like `run_stopped` once calls begin to wait for a person, with `plan_id` and the ids of their `frames`."""

sweeping = Signal()
"""Sent twice a second with the `worker`, on a thread of its own, so that other packages can start their tasks."""

ended_after_erasure = Signal()
"""Sent when a call ends after its plan or its own record was erased, with `plan_id` and the `artifacts` it stored."""
