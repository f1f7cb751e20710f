"""`plangate import`: from an MCP client's configuration to a `plangate.toml`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plangate.common.errors import Refusal

if TYPE_CHECKING:
    from plangate.catalog.importing.converting import Conversion

_NEXT_STEPS = """
Add yourself and your agent, and start the server:

    plangate user add me --role admin --role approver
    plangate agent add assistant --owner me
    plangate serve
"""


def register(app: typer.Typer) -> None:
    app.command("import")(import_servers)


def import_servers(
    file: Annotated[Path, typer.Argument(help="The JSON file in which your MCP client lists its servers.")],
    self_approval: Annotated[
        bool, typer.Option("--self-approval", help="Let people approve their own agents' calls, as when working alone.")
    ] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Print the TOML, and do not save it.")] = False,
) -> None:
    """Write plangate.toml from an MCP client's servers, with every tool gated."""
    from plangate.catalog.importing.client_file import read_client_file
    from plangate.catalog.importing.converting import convert
    from plangate.catalog.importing.writing import toml_of

    conversion = convert(client_file := read_client_file(file))
    if not conversion.imported:
        raise Refusal("invalid_request", f"No server in {file} can be imported.", "\n".join(conversion.left_out))
    text = toml_of(conversion, self_approval)
    if only_print:
        typer.echo(text, nl=False)
        return
    _report(conversion, _save(text))
    typer.echo(_NEXT_STEPS)
    if not self_approval:
        typer.echo("Someone other than the agent's owner must approve. To work alone, see [policy] in that file.\n")
    typer.echo(f"In {file}, put this entry in the place of the imported ones, with the agent's token:\n")
    typer.echo(json.dumps({client_file.key: {"plangate": _own_entry()}}, indent=2))


def _save(text: str) -> Path:
    from plangate.common.config import FILE_PATTERN
    from plangate.common.environment import home
    from plangate.common.files import new_private_file

    if existing := next(home().glob(FILE_PATTERN), None):
        fix = "Run this again with --print, and copy what you need into that file."
        raise Refusal("not_empty", f"{existing} exists already, and was left as it is.", fix)
    with new_private_file(path := home() / "plangate.toml") as output:
        output.write(text.encode())
    return path


def _report(conversion: "Conversion", path: Path) -> None:
    from plangate.common.wording import listed

    names = listed([each.name for each in conversion.imported], most=len(conversion.imported))
    typer.echo(f"Wrote {path} with {names}. Every tool is gated, and its comments say what to decide.")
    for sentence in conversion.left_out:
        typer.echo(sentence)
    if sources := conversion.variables.sources:
        typer.echo("\nIt holds no secret. Set these before you start the server, and before you change your file:\n")
        for name, source in sources.items():
            typer.echo(f"    export {name}='...'    # {source}")


def _own_entry() -> dict[str, object]:
    """Over stdio, which every client speaks. The path is whole, since a desktop program has a PATH of its own."""
    from plangate.client.connection import DEFAULT_URL
    from plangate.common.environment import environment

    env = {"PLANGATE_URL": environment().public_url or DEFAULT_URL, "PLANGATE_TOKEN": "TOKEN"}
    return {"command": str(Path(sys.argv[0]).absolute()), "args": ["mcp", "--tools"], "env": env}
