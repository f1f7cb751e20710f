"""What a plan may rely on about a tool or a model."""
