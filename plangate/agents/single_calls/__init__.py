"""The MCP server that offers the catalog itself, to agents that call one tool at a time."""

INSTRUCTIONS = """These tools are called through Plangate, where some calls wait for a person's approval. If a call \
answers that it is pending, give its link to the user, and send the same call again to get the result. That never \
makes the call twice."""
