"""docs/settings.md is the one place that lists everything, so nothing may be missing from it."""

import typer.main

from plangate.cli import build_app
from plangate.common.config import SECTIONS
from plangate.common.environment import Environment
from tests.support.install import ROOT


def names_of_commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from names_of_commands(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]


def test_the_page_lists_every_variable_section_and_command():
    page = (ROOT / "docs/settings.md").read_text().replace("[[", "[").replace("]]", "]")
    variables = [field.alias for field in Environment.model_fields.values()]
    commands = list(names_of_commands(typer.main.get_command(build_app())))
    assert "user add" in commands
    names = [*variables, *(f"[{name}]" for name in SECTIONS), *commands]
    assert [name for name in names if f"`{name}`" not in page and f"`{name} " not in page] == []
