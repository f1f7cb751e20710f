"""`plangate mcp`: the MCP server that an agent's own client starts."""

import typer


def register(app: typer.Typer) -> None:
    app.command()(mcp)


def mcp() -> None:
    """Serve MCP on stdio, as a client of the server at PLANGATE_URL with the token in PLANGATE_TOKEN."""
    import asyncio

    from plangate.agents.mcp_server import serve_stdio

    asyncio.run(serve_stdio())
