"""Backing an install up, and restoring one."""

import signal
from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    for command in (backup, restore):
        app.command()(command)


def backup(file: Annotated[Path, typer.Argument(help="A new ZIP file to write.")]) -> None:
    """Save the whole install in one file, even while it runs."""
    from plangate.site.startup import load_django

    load_django()
    from plangate.site.backups.backup import back_up

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it removes its unfinished file, as after Ctrl-C
    manifest = back_up(file)
    print(f"Saved {sum(manifest.rows.values()):,} rows in {file}. It holds the signing key, so keep it private.")


def restore(file: Annotated[Path, typer.Argument(help="What `plangate backup` wrote.")]) -> None:
    """Fill an empty install from a backup of either database."""
    from plangate.common.wording import timestamp
    from plangate.site.startup import load_django

    load_django()
    from plangate.site.backups import restore

    done = restore.restore(file)
    print(f"Restored the install as it was at {timestamp(done.manifest.taken_at)}.")
    print("It can't know what ran after that, so:")
    print(f"  unfinished runs held for an admin: {done.runs_held}")
    print(f"  approved plans sent back for review: {done.approvals_withdrawn}")
    if done.routines_ended:
        print(f"  live routines ended and sent back for review: {done.routines_ended}")
        print(f"  their unfinished instances cancelled: {done.instances_cancelled}")
    if done.deliveries_held:
        print(f"  unsent webhooks and notices left to an admin: {done.deliveries_held}")
    if done.kept_own_config:
        print("The plangate.toml that was here differs from the backup's, and was kept.")
