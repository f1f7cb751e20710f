"""Checks the settings at start-up, so that a mistake stops the start.

It covers the policy, and each tool's `says` (a sentence for a call) and `amount` (what a call costs). The catalog can't
check those two itself, because they are expressions of the plan language.
"""

import re
from fnmatch import fnmatchcase
from glob import escape
from typing import NoReturn

from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.registry import catalog
from plangate.catalog.settings import CatalogSettings
from plangate.common.errors import Refusal
from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.amounts import arguments_schema, compiled_amount, compiled_says
from plangate.plans.core.expressions import InvalidExpression
from plangate.plans.policy import Rule, policy

_EXPRESSION_SETTINGS = {
    "says": (compiled_says, "Write it as the body of an f-string, such as `Refund order {order_id}`."),
    "amount": (compiled_amount, "Write an expression over the tool's arguments, such as `cents / 100`."),
}


def check_tool_facts() -> None:
    """Refuses a wrong `says`, `amount` or `gated`. It asks MCP servers only if a tool of theirs has such a setting."""
    settings, offered = CatalogSettings.from_file(), catalog()
    for tool in offered.python.listing.tools.values():
        _check_expressions(f"The @tool of {tool.facts.target}", tool.facts)
    for name in settings.http:
        if endpoint := offered.tool(name):
            _check_expressions(f"plangate.toml, http.{name}", endpoint.facts)
    for server, its_settings in settings.mcp.items():
        for name, declared in its_settings.tools.items():
            if not (declared.says or declared.amount or declared.gated is False):
                continue
            place, facts = f"plangate.toml, mcp.{server}.tools.{name}", offered.facts().tools.get(f"{server}.{name}")
            # While the server is down, its arguments are not known, and only the syntax can be checked.
            _check_expressions(place, facts or ToolFacts(name, {}, "read", True, "", "").with_declared(declared))
            if facts and declared.gated is False and facts.effect != "read":
                message = (
                    f"{place}: only a `read` tool can be ungated, and its server says that it is `{facts.effect}`."
                )
                raise Refusal("invalid_setting", message, 'Remove `gated`, or set `effect = "read"` if it only reads.')


def _check_expressions(place: str, tool: ToolFacts) -> None:
    arguments = arguments_schema(tool).names
    takes_any = not arguments and tool.args_schema.get("additionalProperties") is not False
    for fact, (compiled, fix) in _EXPRESSION_SETTINGS.items():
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


def check_approvals_by_tool() -> None:
    """Refuses an unknown tool in that setting, since a misspelled one would quietly ask for less than was meant."""
    for name in policy().approvals_by_tool:
        if not _may_exist(escape(name)):
            _refuse_unknown("policy.approvals_by_tool", f"there is no tool {quoted(name)}", name)


def check_rules() -> None:
    """Refuses a rule that names no tool, or whose `above` has nothing to count."""
    for number, rule in enumerate(policy().rules):
        place = f"policy.rules.{number}"
        for pattern in rule.tools:
            if not _may_exist(pattern):
                _refuse_unknown(f"{place}.tools", f"no tool matches {quoted(pattern)}", pattern)
        for key, groups in {"authors": rule.authors, "approvers": rule.approvers}.items():
            if wrong := [group for group in groups if not group or group != group.strip()]:
                _refuse(f"{place}.{key}", f"{quoted(wrong[0])} can't be a group's name", "Correct the name.")
        if rule.above is not None:
            _check_units(rule, f"{place}.above")


def _may_exist(pattern: str) -> bool:
    """Whether a tool matches, or one might on a server that is down. Start-up does not depend on any server."""
    facts, server = catalog().facts(), pattern.partition(".")[0]
    names = [*facts.tools, *filter(catalog().is_faulty, facts.unavailable)]
    down = (name for name in facts.unavailable if "." not in name)
    return any(fnmatchcase(name, pattern) for name in names) or any(fnmatchcase(name, server) for name in down)


def _check_units(rule: Rule, place: str) -> None:
    tools = [tool for name, tool in catalog().facts().tools.items() if rule.matches(name)]
    if uncounted := [tool.name for tool in tools if not tool.unit]:
        fix = "Give each of the rule's tools an `amount` and a `unit`, or name fewer tools."
        _refuse(place, f"there is no amount to compare it with for {listed(uncounted)}", fix)
    if len(units := sorted({tool.unit for tool in tools if tool.unit})) > 1:
        _refuse(place, f"the rule's tools count different units: {listed(units)}", "Write a rule for each unit.")


def _refuse_unknown(place: str, problem: str, name: str) -> NoReturn:
    _refuse(place, problem, f"{nearest(name, catalog().facts().tools)}Correct the name, or remove it.")


def _refuse(place: str, problem: str, fix: str) -> NoReturn:
    raise Refusal("invalid_setting", f"plangate.toml, {place}: {problem}.", fix)
