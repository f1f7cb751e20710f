"""The MCP server that offers the catalog itself, to agents that call one tool at a time."""
