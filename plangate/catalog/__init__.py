"""The tools and models that the operator offers to plans."""
