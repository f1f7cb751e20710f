"""The pure part of `review`: a plan in words (`prose`), its drawing, its changes, and what it would repeat."""
