"""What a plan would do, and the gate at which people decide on it.

`gate` approves and rejects. `description` gives a stored plan's issues, steps and prose. `clones` copies a plan and
finds what the copy would repeat. `layout_engine` places the nodes of its graph. All that needs no database is in
`core`.
"""
