"""What a worker does: it takes runs, invokes their calls, and commits what the scheduler decides."""
