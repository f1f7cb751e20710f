"""What a plan would do, and the decisions of people on it.

`gate` approves and rejects a plan, and `confirmations` does the same for calls that a run holds, whose rules are in
`held`. `awaiting` finds the plans that wait for an approver. `description` gives a stored plan's issues, steps and
prose, `effects` its calls, and `planned_calls` their tables. `clones` copies a plan and finds what the copy would
repeat. `layout_engine` places the nodes of its graph. All that needs no database is in `core`.
"""
