"""What a plan means to the person who reviews it, worked out from its text alone."""
