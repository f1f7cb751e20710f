"""How agents and scripts reach Plangate: a client of the HTTP API, and an MCP server on top of it."""
