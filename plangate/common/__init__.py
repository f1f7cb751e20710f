"""What every layer shares: refusals, JSON, limits, configuration, hashing and keys."""
