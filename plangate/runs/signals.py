"""The signals by which other packages learn what runs and workers do."""

from django.dispatch import Signal

batch_prepared = Signal()
"""Sent before a batch of `events` is committed to a run's log, if the batch also changes the run's database row.

`journal` is the run's log and state. A receiver may return a function, which is called in the transaction that stores
the events. That transaction may also store other runs' events.
"""

run_stopped = Signal()
"""Sent once a worker has recorded that a run completed or stopped early.

It comes with `plan_id`, `outcome`, `kind` (why it stopped early, or None) and `needs_person` (whether someone must
act). It is sent on one of the run's threads, so a receiver must not block.
"""

calls_held = Signal()
"""Sent once calls begin to wait for a person to confirm them. A receiver must not block.

It comes with `plan_id` and `frames`, the ids of the node executions that wait.
"""

sweeping = Signal()
"""Sent twice a second with the `worker`, on a thread of its own, so other packages can start periodic work."""

ended_after_erasure = Signal()
"""Sent when a call ends after its plan's data, or the call's own record, was deleted for good (*erased*).

It comes with `plan_id` and `artifacts`, the files that the call stored, which must now be deleted too.
"""
