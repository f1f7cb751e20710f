"""`plangate submit`, `run`, `mcp` and the other clients of the server at PLANGATE_URL, with PLANGATE_TOKEN."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from plangate.cli.commands.check import SourceFile
from plangate.common.errors import Refusal

if TYPE_CHECKING:
    from plangate.agents.commands import Commands

PlanId = Annotated[str, typer.Argument(metavar="ID", help="The plan's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else.")]
NewId = Annotated[str | None, typer.Option("--id", help="The id to give it. Default: a new one.")]
RunInput = Annotated[str, typer.Option("--input", help="The entry's fields, as a JSON object.")]
Detach = Annotated[bool, typer.Option("--detach", help="Start it, and don't wait.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the decision.")]


def register(app: typer.Typer) -> None:
    for command in (submit, freeze, show, run, clone, keep, routines, use, mcp):
        app.command()(command)


def submit(
    file: SourceFile,
    plan_id: NewId = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the draft that has this --id.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Send a plan up for review, and show its preview. Exits with 1 on a blocking issue, and 3 if rejected."""
    _perform(as_json, lambda commands: commands.submit(file, plan_id, replace=replace, wait=wait))


def freeze(plan_id: PlanId, wait: Wait = False, as_json: AsJson = False) -> None:
    """Put a stored draft up for review, and show its preview. Exits as `submit` does."""
    _perform(as_json, lambda commands: commands.freeze(plan_id, wait=wait))


def show(plan_id: PlanId, as_json: AsJson = False) -> None:
    """Show a plan in words, with its preview, its issues, its latest decision and its run."""
    _perform(as_json, lambda commands: commands.show(plan_id))


def run(
    plan_id: PlanId,
    run_input: RunInput = "{}",
    detach: Detach = False,
    attach: Annotated[bool, typer.Option("--attach", help="Follow a run that has started already.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start an approved plan, and follow it.

    Exits with 4 if the run stops and can be resumed, 5 if it can't, and 6 if it completes with items not done.
    """
    if attach and (detach or run_input != "{}"):
        raise typer.BadParameter("--attach starts nothing, so it takes neither --input nor --detach.")
    _perform(as_json, lambda commands: commands.follow(plan_id) if attach else commands.run(plan_id, run_input, detach))


def clone(plan_id: PlanId, clone_id: NewId = None, as_json: AsJson = False) -> None:
    """Copy a plan into a new draft, which needs its own approval."""
    _perform(as_json, lambda commands: commands.clone(plan_id, clone_id))


def keep(
    plan_id: PlanId,
    nodes: Annotated[list[str] | None, typer.Argument(help="Default: every node that has a completed call.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a clone reuse the calls that its family has completed, so that none is made twice."""
    _perform(as_json, lambda commands: commands.keep(plan_id, nodes or []))


def routines(
    routine_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this one in words.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the routines that you may use, with their input fields and how much of their limits is used."""
    _perform(as_json, lambda commands: commands.routine(routine_id) if routine_id else commands.routines())


def use(
    routine_id: Annotated[str, typer.Argument(metavar="ID", help="The routine's id.")],
    run_input: RunInput = "{}",
    instance_id: Annotated[
        str | None, typer.Option("--id", help="The instance's id. The same id and input again start nothing new.")
    ] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Start an instance of an approved routine, and follow it. Exits as `run` does."""
    _perform(as_json, lambda commands: commands.use(routine_id, run_input, instance_id, detach))


def _perform(as_json: bool, command: Callable[["Commands"], int]) -> None:
    from plangate.agents.commands import Commands, Exit
    from plangate.agents.terminal import Terminal
    from plangate.client import Client

    terminal = Terminal(as_json)
    try:
        with Client() as client:
            raise typer.Exit(command(Commands(client, terminal)))
    except Refusal as refusal:
        terminal.refusal(refusal)
        raise typer.Exit(Exit.REFUSED) from None


def mcp(
    tools: Annotated[bool, typer.Option("--tools", help="Offer the tools themselves, one call at a time.")] = False,
) -> None:
    """Serve MCP on stdio, as a client of the server at PLANGATE_URL with the token in PLANGATE_TOKEN."""
    import asyncio

    if tools:
        from plangate.agents.single_calls.stdio import serve_stdio
    else:
        from plangate.agents.mcp_server import serve_stdio

    asyncio.run(serve_stdio())
