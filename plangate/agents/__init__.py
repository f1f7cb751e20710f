"""How agents and people at a terminal reach Plangate: MCP servers and commands, on top of the client."""
