"""The `plangate` command."""

import importlib
import pkgutil
import sys

import typer

from plangate.cli import commands
from plangate.common.errors import Refusal


def main() -> None:
    app = typer.Typer(
        help="A human approves an agent's exact plan. It runs once, and leaves a history that can be proved.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        importlib.import_module(module.name).register(app)
    try:
        app()
    except Refusal as refusal:
        print(f"Error: {refusal.message}\n{refusal.fix}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.filename is None:
            raise
        print(
            f"Error: {error.filename}: {error.strerror}.\nCheck the path, and that this user may use it.",
            file=sys.stderr,
        )
        sys.exit(2)
