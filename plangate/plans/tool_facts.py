"""Checks each tool's `says` and `amount`. The catalog can't, because expressions belong to the plan language."""

import re

from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.registry import catalog
from plangate.catalog.settings import CatalogSettings
from plangate.common.errors import Refusal
from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.amounts import arguments_schema, compiled_amount, compiled_says
from plangate.plans.core.expressions import InvalidExpression

_FORMS = {
    "says": (compiled_says, "Write it as the body of an f-string, such as `Refund order {order_id}`."),
    "amount": (compiled_amount, "Write an expression over the tool's arguments, such as `cents / 100`."),
}


def check_tool_facts() -> None:
    """Refuses a wrong fact, and says where it is written. It asks MCP servers only if one has such facts."""
    settings, offered = CatalogSettings.from_file(), catalog()
    for tool in offered.python.listing.tools.values():
        _check(f"The @tool of {tool.facts.target}", tool.facts)
    for name in settings.http:
        if endpoint := offered.tool(name):
            _check(f"plangate.toml, http.{name}", endpoint.facts)
    for server, its_settings in settings.mcp.items():
        for name, declared in its_settings.tools.items():
            if not (declared.says or declared.amount or declared.gated is False):
                continue
            place, facts = f"plangate.toml, mcp.{server}.tools.{name}", offered.facts().tools.get(f"{server}.{name}")
            # While the server is down, its arguments are not known, and only the syntax can be checked.
            _check(place, facts or ToolFacts(name, {}, "read", True, "", "").with_declared(declared))
            if facts and declared.gated is False and facts.effect != "read":
                message = (
                    f"{place}: only a `read` tool can be ungated, and its server says that it is `{facts.effect}`."
                )
                raise Refusal("invalid_setting", message, 'Remove `gated`, or set `effect = "read"` if it only reads.')


def _check(place: str, tool: ToolFacts) -> None:
    arguments = arguments_schema(tool).names
    takes_any = not arguments and tool.args_schema.get("additionalProperties") is not False
    for fact, (compiled, fix) in _FORMS.items():
        if not (text := getattr(tool, fact)):
            continue
        try:
            unknown = sorted(compiled(text).references.difference(arguments))
        except InvalidExpression as fault:
            cause = re.sub(r" at character \d+$", "", fault.message)
            raise Refusal("invalid_setting", f"{place}: `{fact}` can't be read: {cause}.", fix) from None
        if unknown and not takes_any:
            message = f"{place}: `{fact}` reads {quoted(unknown[0])}, which is no argument of {quoted(tool.name)}."
            raise Refusal("invalid_setting", message, f"{nearest(unknown[0], arguments)}It has: {listed(arguments)}.")
