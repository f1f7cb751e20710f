"""The pure part of running a plan: no database, no clock and no calls.

Start with `events.py`, which says what a run's log holds. `state.py` applies those events to a run's state,
`execution.py` says what each kind of node does, and `scheduler.py` decides the next events.
"""
