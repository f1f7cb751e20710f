"""The pure part of a preview: it goes through a plan with the scheduler of a run, but lets values be *unknown*.

`walk.py` walks a plan and gathers its preview. `unknowns.py` evaluates what can be evaluated, and `merging.py` keeps
the number of routes small. `shown.py` compares a run with the preview that was approved, and `outcome.py` lists
the differences for its pages. `recheck.py` checks a recorded preview for the verifier.
"""
