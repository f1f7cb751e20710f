"""The pure part of a preview: the scheduler again, with *unknown* as a value.

`walk.py` walks a plan and gathers its preview. `unknowns.py` evaluates what can be evaluated, and `merging.py` keeps
the number of routes small. `shown.py` compares a run with the preview that was approved.
"""
