"""Exporting a plan's evidence, and checking it."""

from pathlib import Path
from typing import Annotated

import typer

from plangate.common.errors import Refusal


def register(app: typer.Typer) -> None:
    for command in (export, public_key, verify):
        app.command()(command)


def export(
    plan_id: Annotated[str, typer.Argument(metavar="ID", help="The plan's id.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new file to write.")],
) -> None:
    """Save a plan's evidence pack from the server at PLANGATE_URL. PLANGATE_TOKEN must be an auditor's."""
    from plangate.client import Client
    from plangate.common.files import new_private_file

    if output.exists():
        raise Refusal("file_exists", f"{output} exists already.", "Name a new file: evidence is never overwritten.")

    with Client() as client, new_private_file(output) as file:
        client.export(plan_id, file)
    print(f"Saved {output}. `plangate verify` checks it.")


def public_key() -> None:
    """Print the key that checks this install's packs. Run it on the server."""
    from plangate.common.environment import home
    from plangate.common.keys import public_key_pem

    # Anywhere else this would make a new key, which checks nothing.
    if not (home() / "keys").is_dir():
        raise Refusal("invalid_setting", f"{home()} holds no install.", "Set PLANGATE_HOME as it is for the server.")
    print(public_key_pem(), end="")


def verify(
    file: Annotated[Path, typer.Argument(help="What `plangate export` wrote.")],
    key: Annotated[Path, typer.Option("--key", help="What `plangate public-key` printed.")],
    tombstone: Annotated[Path | None, typer.Option(help="Also match the pack to this erased plan's tombstone.")] = None,
) -> None:
    """Check an evidence pack, with no server or database. Exits with 1 if anything is wrong."""
    from plangate.audit.evidence import verify as packs
    from plangate.audit.evidence.pack import Unproven
    from plangate.audit.evidence.report import match_report, report
    from plangate.audit.evidence.tombstone import read_tombstone
    from plangate.common.wording import one_line

    try:
        with file.open("rb") as opened:
            proved = packs.verify(opened, public := packs.read_key(key.read_bytes()))
        lines = list(report(proved))
        if tombstone:
            lines += match_report(proved, read_tombstone(tombstone.read_bytes(), public))
    except (Unproven, OSError) as problem:
        cause = f"{problem.filename}: {problem.strerror}." if isinstance(problem, OSError) else str(problem)
        typer.echo(f"NOT VERIFIED. {one_line(cause)}", err=True)
        raise typer.Exit(1) from None
    for line in lines:
        print(one_line(line))
