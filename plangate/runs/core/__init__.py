"""A run's events, their fold, and the choice of what happens next."""
