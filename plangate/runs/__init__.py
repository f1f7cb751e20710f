"""Runs: the one execution of an approved plan, and its log.

`control` starts, aborts and resumes a run, and `selectors` reads one. `journal` replays its log from the `store`.
`core` decides what happens next, and a worker in `executor` makes the calls. `previews` and `lookups` make the calls
that need no approval, outside any run.
"""
