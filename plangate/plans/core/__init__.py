"""The plan document and everything that can be worked out from it."""
