"""What `plangate demo` shows: a small shop, tools that really change it, and sample plans."""
