"""The tools that a caller can call one at a time, the names that they have over MCP, and their arguments."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.entries import Tool
from plangate.catalog.registry import catalog
from plangate.catalog.settings import CatalogSettings
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encode
from plangate.common.schemas import schema_for
from plangate.common.subschemas import Subschemas, may_hold_whole_floats, with_integers
from plangate.common.wording import listed, nearest, quoted
from plangate.plans.models import ToolUse
from plangate.plans.policy import policy
from plangate.runs.control import refuse_secrets

logger = logging.getLogger(__name__)

_SERVER_WAIT_SECONDS = 5


def mcp_name(name: str) -> str:
    """Many models accept no `.` in the name of a function."""
    return name.replace(".", "_")


def tools_of(caller: Account) -> list[Tool]:
    """The caller's catalog. A server can list a clash of names after start-up, and then neither tool is offered."""
    tools = catalog().tools() if allows(caller, Action.CREATE) else []
    clashing: set[str] = set()
    for names in clashes(tool.facts.name for tool in tools):
        _warn_once(names)
        clashing.update(names)
    return [
        tool for tool in tools if tool.facts.name not in clashing and policy().may_use(caller.groups, tool.facts.name)
    ]


@lru_cache(maxsize=1024)
def _warn_once(names: tuple[str, ...]) -> None:
    refusal = name_clash(names)
    logger.warning("%s So /mcp/tools leaves them out. %s", refusal.message, refusal.fix)


def name_in_catalog(caller: Account, over_mcp: str) -> str:
    """The name of the tool that MCP clients know by this one. If none has it, it is left for `tool_for` to refuse."""
    facts = catalog().facts()
    match [name for name in facts.tools if len(name) == len(over_mcp) and mcp_name(name) == over_mcp]:
        case [name]:
            return name
        case []:
            if used := _name_used_before(caller, over_mcp):
                return used
            down = (prefix for prefix in facts.unavailable if over_mcp.startswith(f"{mcp_name(prefix)}_"))
            return next((f"{prefix}.{over_mcp[len(prefix) + 1 :]}" for prefix in down), over_mcp)
        case names:
            raise name_clash(names)


def _name_used_before(caller: Account, over_mcp: str) -> str | None:
    """Lets a call that is sent again find its plan, though its tool has gone since."""
    names = [name for name in ToolUse.names() if mcp_name(name) == over_mcp]
    return next((name for name in names if ToolUse.objects.filter(tool=name, plan__author=caller).exists()), None)


def tool_for(caller: Account, name: str) -> Tool:
    facts = catalog().facts()
    if not policy().may_use(caller.groups, name):
        raise Refusal("forbidden", f"{quoted(caller.username)} may not use {quoted(name)}.", "Ask an admin.")
    # One whose server is down is found too, so that a call that was made before can still be answered.
    if (tool := catalog().tool(name)) and not catalog().is_faulty(name):
        return tool
    if reason := facts.unavailable.get(name) or facts.unavailable.get(name.partition(".")[0]):
        raise Refusal("unavailable", reason, "Try again later, or tell the operator.")
    usable = [each for each in facts.tools if policy().may_use(caller.groups, each)]
    raise Refusal("not_found", f"There is no tool {quoted(name)}.", f"{nearest(name, usable)}List the tools again.")


def checked_arguments(tool: ToolFacts, args: JsonObject) -> JsonObject:
    """The arguments as the tool is to get them. It refuses those that miss its schema, or hold a secret."""
    if may_hold_whole_floats(encode(args)):
        args = with_integers(args, Subschemas.root(tool.args_schema))
    if problem := schema_for(tool.args_schema).problem(args):
        message = f"The arguments do not fit {quoted(tool.name)}: {problem}."
        raise Refusal("invalid_input", message, "Follow the tool's schema. No call was made.")
    refuse_secrets(args)
    return args


def check_names() -> None:
    """For start-up: refuses two tools with one MCP name. A slow server is waited for only if a clash is likely."""
    settings = CatalogSettings.from_file()
    names = [*catalog().python.listing.tools, *settings.http, *settings.mcp]
    is_likely = any(mcp_name(name).startswith(f"{mcp_name(server)}_") for server in settings.mcp for name in names)
    for clashing in clashes(catalog().tool_names(None if is_likely else _SERVER_WAIT_SECONDS)):
        raise name_clash(clashing)


def clashes(names: Iterable[str]) -> list[tuple[str, ...]]:
    """Each group of these tools that would share one MCP name."""
    alike = defaultdict(list)
    for name in names:
        alike[mcp_name(name)].append(name)
    return [tuple(group) for group in alike.values() if len(group) > 1]


def name_clash(names: Sequence[str]) -> Refusal:
    message = f"The tools {listed(names)} would have the same name for MCP clients, {quoted(mcp_name(names[0]))}."
    return Refusal("invalid_setting", message, "Rename one of them, or leave it out with its server's `only`.")
