"""Writes imported servers as a `plangate.toml`, with comments that say what is left to decide."""

import textwrap

import tomlkit

from plangate.catalog.importing.converting import Conversion, Imported
from plangate.common.wording import quoted

_INTRODUCTION = """\
Every tool is gated: each call waits until a person approves it. Decide for each server which tools only read and may \
pass at once. `plangate tools` lists them. Name each in a line `tools.NAME`, or believe what the server says of its \
tools, with `trust_hints = true` and `gate_reads = false`. Restart Plangate after you change this file."""
_POLICY = "Nobody may approve the calls of their own agent, unless this is true. If you work alone, you need it."


def toml_of(conversion: Conversion, allow_self_approval: bool) -> str:
    parts = [_comment(_INTRODUCTION)]
    if sources := conversion.variables.sources:
        lines = [f"  {name}: {source}." for name, source in sources.items()]
        parts.append(_comment("Set these where Plangate runs. Their values are not kept here.", *lines))
    if conversion.left_out:
        parts.append(_comment(*conversion.left_out))
    parts.append(f"[policy]\n{_comment(_POLICY)}{_line(['allow_self_approval'], allow_self_approval)}")
    return "\n".join([*parts, *map(_table, conversion.imported)])


def _table(imported: Imported) -> str:
    lines = [f"[mcp.{imported.name}]\n"]
    if imported.name != imported.server.name:
        lines.append(_comment(f"Your client called it {quoted(imported.server.name)}."))
    for key, value in imported.settings.items():
        lines += (
            [_line([key, name], value[name]) for name in value] if isinstance(value, dict) else [_line([key], value)]
        )
    lines.append(_comment(*imported.to_decide))
    if allowed := imported.server.entry.allowed:
        lines.append(_comment("Your client called these without asking. Uncomment each that only reads:"))
    for tool in allowed or ["NAME"]:
        lines.append(f'# {tomlkit.key(["tools", tool]).as_string()} = {{effect = "read", gated = false}}\n')
    return "".join([*lines, "# trust_hints = true\n# gate_reads = false\n"])


def _line(keys: list[str], value: object) -> str:
    return f"{tomlkit.key(keys).as_string()} = {tomlkit.item(value).as_string()}\n"


def _comment(*paragraphs: str) -> str:
    wrapped = (textwrap.wrap(each, 118, break_long_words=False, break_on_hyphens=False) for each in paragraphs)
    return "".join(f"# {line}\n" for lines in wrapped for line in lines)
