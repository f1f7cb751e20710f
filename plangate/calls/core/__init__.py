"""What a single call is, and how it stands, apart from where either is stored."""
