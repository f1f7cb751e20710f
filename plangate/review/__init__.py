"""What people need to decide on a plan and to trust its history."""
