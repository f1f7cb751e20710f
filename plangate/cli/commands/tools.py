"""`plangate tools`: the catalog, as this machine's settings declare it."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(tools)


def tools(as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with schemas.")] = False) -> None:
    """List the tools and models that plans can use. Exits with 1 if any is unavailable."""
    from msgspec import to_builtins
    from rich.console import Console
    from rich.table import Column, Table

    from plangate.catalog.registry import catalog
    from plangate.common import jsontext
    from plangate.common.hidden import reveal

    facts, offered = catalog().facts(), catalog().tools()
    if as_json:
        listed = [to_builtins(tool.facts) | {"description": tool.description} for tool in offered]
        models = list(facts.models.values())
        typer.echo(jsontext.encode({"tools": listed, "models": models, "unavailable": facts.unavailable}))
    else:
        console = Console(markup=False, emoji=False, highlight=False)
        name, summary = Column("Tool", no_wrap=True), Column("Description", no_wrap=True, ratio=1)
        table = Table(name, "Effect", "Replay-safe", summary, box=None, pad_edge=False, expand=True)
        for tool in offered:
            safe, first_line = "yes" if tool.facts.replay_safe else "no", tool.description.strip().partition("\n")[0]
            table.add_row(reveal(tool.facts.name), tool.facts.effect, safe, reveal(first_line))
        console.print(table if offered else "No tools. Name modules in PLANGATE_TOOLS, or add some to plangate.toml.")
        for model in facts.models.values():
            typer.echo(f"Model {model.name}{' (default)' if model.default else ''}: {model.model} at {model.target}")
        for reason in facts.unavailable.values():
            typer.echo(reveal(reason), err=True)
    raise typer.Exit(1 if facts.unavailable else 0)
