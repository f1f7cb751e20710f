"""Python tools: the operator's functions, and the child processes in which they run."""
