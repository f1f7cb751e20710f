"""Where run logs and leases are kept."""
