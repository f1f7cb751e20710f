"""Turns the MCP servers in a client's configuration into a `plangate.toml`."""
