"""What a worker does: it takes runs, makes their calls, and commits what the scheduler decides."""
