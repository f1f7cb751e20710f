"""The pure part of a preview: a dry run of a plan before its approval, in which values may be *unknown*.

`walk.py` does the dry run. `unknowns.py` evaluates what can be evaluated, and `merging.py` keeps the number of routes
small. `shown.py` compares a run with its approved preview, and `recheck.py` checks a recorded one for the verifier.
`kept_results.py` shares out the results that a clone reuses, and `stopping.py` finds a stop that no run can avoid.
"""
