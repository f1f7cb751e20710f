"""What a plan would do, and the decisions of people on it.

`gate` approves and rejects a plan. `confirmations` does the same for calls that a run holds back for a person, and
`held` says whose votes those need. `awaiting` fills an approver's inbox. `description` gives a plan's issues and prose,
`effects` its calls, and `planned_calls` their tables. `clones` copies a plan and finds what the copy would repeat.
`layout_engine` places the nodes of its graph. All that needs no database is in `core`.
"""
