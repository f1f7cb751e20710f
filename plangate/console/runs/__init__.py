"""The pages of runs: one run as it happens, its frames and events, and the lists and search across runs."""
