"""Routines: plans that a person approves once, for many uses within stated limits. Each use is an instance."""
