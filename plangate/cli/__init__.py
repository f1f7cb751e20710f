"""The `plangate` command."""

import gc
import importlib
import pkgutil
import sys
from typing import NoReturn

import typer

from plangate.cli import commands
from plangate.common.errors import Refusal


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="A human approves an agent's exact plan. It runs once, and leaves a history that can be proved.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # loading Rich would double the time that --help takes
        context_settings={"max_content_width": 120},
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        importlib.import_module(module.name).register(app)
    return app


def main() -> None:
    # Full collections come a tenth as often, or they take a third of a large plan's time. Young ones stay as they are,
    # since they free the bodies of requests.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    try:
        build_app()()
    except Refusal as refusal:
        _fail(refusal.message, refusal.fix)
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"{error.filename}: {error.strerror}.", "Check the path, and that this user may use it.")


def _fail(message: str, fix: str) -> NoReturn:
    print(f"Error: {message}\n{fix}", file=sys.stderr)
    sys.exit(2)
