"""`plangate tools`: the catalog, as this machine's settings declare it."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(tools)


def tools(as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every fact.")] = False) -> None:
    """List the tools and models that plans can use. Exits with 1 if any is unavailable."""
    from msgspec import to_builtins
    from rich.console import Console
    from rich.table import Column, Table

    from plangate.catalog.registry import catalog
    from plangate.common import jsontext
    from plangate.common.hidden import reveal
    from plangate.plans.startup_checks import check_tool_facts

    check_tool_facts()
    facts, offered = catalog().facts(), catalog().tools()
    if as_json:
        listed = [to_builtins(tool.facts) | {"description": tool.description, "gated": tool.gated} for tool in offered]
        models = [to_builtins(model) | {"gated": name not in facts.ungated} for name, model in facts.models.items()]
        typer.echo(jsontext.encode({"tools": listed, "models": models, "unavailable": facts.unavailable}))
    else:
        console = Console(markup=False, emoji=False, highlight=False)
        name, summary = Column("Tool", no_wrap=True), Column("Description", no_wrap=True, ratio=1)
        table = Table(name, "Effect", "Gated", "Replay-safe", "Counts", summary, box=None, pad_edge=False, expand=True)
        for tool in offered:
            safe, first_line = "yes" if tool.facts.replay_safe else "no", tool.description.strip().partition("\n")[0]
            gated, unit = "yes" if tool.gated else "no", reveal(tool.facts.unit or "")
            table.add_row(reveal(tool.facts.name), tool.facts.effect, gated, safe, unit, reveal(first_line))
        console.print(table if offered else "No tools. Name modules in PLANGATE_TOOLS, or add some to plangate.toml.")
        for model in facts.models.values():
            marks = " (default)" * model.default + " (ungated)" * (model.name in facts.ungated)
            typer.echo(f"Model {model.name}{marks}: {model.model} at {model.target}")
        for reason in facts.unavailable.values():
            typer.echo(reveal(reason), err=True)
    raise typer.Exit(1 if facts.unavailable else 0)
