"""`plangate submit`, `show`, `run` and `mcp`: clients of the server at PLANGATE_URL, with PLANGATE_TOKEN."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from plangate.common.errors import Refusal

if TYPE_CHECKING:
    from plangate.agents.commands import Commands

PlanId = Annotated[str, typer.Argument(metavar="ID", help="The plan's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else.")]


def register(app: typer.Typer) -> None:
    for command in (submit, show, run, mcp):
        app.command()(command)


def submit(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A plan in YAML or JSON, or - for standard input.")],
    plan_id: Annotated[str | None, typer.Option("--id", help="The id to give it. Default: a new one.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the draft that has this --id.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the decision.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send a plan to the server, and put it up for review. Exits with 1 on a blocking issue, and 3 if rejected."""
    _perform(as_json, lambda commands: commands.submit(file, plan_id, replace=replace, wait=wait))


def show(plan_id: PlanId, as_json: AsJson = False) -> None:
    """Show a plan in words, with its issues, its latest decision and its run."""
    _perform(as_json, lambda commands: commands.show(plan_id))


def run(
    plan_id: PlanId,
    run_input: Annotated[str, typer.Option("--input", help="The entry's fields, as a JSON object.")] = "{}",
    detach: Annotated[bool, typer.Option("--detach", help="Start it, and don't wait.")] = False,
    attach: Annotated[bool, typer.Option("--attach", help="Follow a run that has started already.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start an approved plan, and follow it. Exits with 4 if the run stops and can be resumed, and 5 if it can't."""
    if attach and (detach or run_input != "{}"):
        raise typer.BadParameter("--attach starts nothing, so it takes neither --input nor --detach.")
    _perform(as_json, lambda commands: commands.follow(plan_id) if attach else commands.run(plan_id, run_input, detach))


def _perform(as_json: bool, command: Callable[["Commands"], Awaitable[int]]) -> None:
    import asyncio

    from plangate.agents.client import Client
    from plangate.agents.commands import Commands, Exit
    from plangate.agents.terminal import Terminal

    terminal = Terminal(as_json)

    async def connected() -> int:
        async with Client.from_environment() as client:
            return await command(Commands(client, terminal))

    try:
        raise typer.Exit(asyncio.run(connected()))
    except Refusal as refusal:
        terminal.refusal(refusal)
        raise typer.Exit(Exit.REFUSED) from None


def mcp() -> None:
    """Serve MCP on stdio, as a client of the server at PLANGATE_URL with the token in PLANGATE_TOKEN."""
    import asyncio

    from plangate.agents.mcp_server import serve_stdio

    asyncio.run(serve_stdio())
