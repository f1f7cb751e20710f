"""People, agents, their roles and their tokens."""
