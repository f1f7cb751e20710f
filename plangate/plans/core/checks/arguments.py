"""Checks a call's arguments: constants must fit the tool's schema, and any other value needs a guard (a schema)."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from plangate.catalog.core.facts import ToolFacts
from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import InvalidSchema, Schema
from plangate.common.wording import listed, nearest, quoted
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis, Origin
from plangate.plans.core.checks.tools import known_calls
from plangate.plans.core.expressions.evaluation import type_name
from plangate.plans.core.issues import Issue, advisory, blocking
from plangate.plans.core.nodes import ITEMS, Call
from plangate.plans.core.values import known_parts

_PER_ARGUMENT_KEYWORDS = ("properties", "patternProperties", "additionalProperties", "$defs", "definitions", "$schema")


class _Signature:
    """A tool's argument schema, compiled for checking."""

    def __init__(self, tool: ToolFacts) -> None:
        schema = tool.args_schema
        self.tool = quoted(tool.name)
        self.all_arguments = self.one_argument = Schema(True)
        """`one_argument` checks a single argument while the others are still unknown."""
        self.schema_error = ""
        try:
            self.all_arguments = Schema(schema)
        except InvalidSchema as error:
            self.schema_error = str(error)
            return
        with suppress(InvalidSchema):
            self.one_argument = Schema(
                {keyword: schema[keyword] for keyword in _PER_ARGUMENT_KEYWORDS if keyword in schema}
            )
        self.names: JsonObject = schema.get("properties", {})
        self.required: list[str] = schema.get("required", [])
        self.is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema


def invalid_arguments(plan: Analysis) -> Iterator[Issue]:
    signature_of = cache(lambda tool: _Signature(plan.facts.tools[tool]))
    for name, call, _ in known_calls(plan):
        for argument, problem, fix in _problems(plan, call, plan.arguments(name), signature_of(call.tool)):
            yield blocking("invalid_args", f"In {quoted(name)}, {problem}.", fix, name).at("args", argument)


def _problems(
    plan: Analysis, call: Call, arguments: dict[str, Origin], signature: _Signature
) -> Iterator[tuple[str, str, str]]:
    """Yields the name of each wrong argument, what is wrong with it, and the fix."""
    tool = signature.tool
    if signature.schema_error:
        yield "", f"the schema of {tool} can't be used: {signature.schema_error}", "Ask the operator to mend that tool."
        return
    if ALL_ARGUMENTS in arguments:
        complete = list(arguments[ALL_ARGUMENTS].values)
    else:
        found = [*_wrong_names(arguments, signature), *_wrong_values(plan, call, arguments, signature)]
        yield from found
        is_known = not found and all(origin.is_constant for origin in arguments.values())
        complete = [{name: origin.values[0] for name, origin in arguments.items()}] if is_known else []
    if problem := _first_problem(signature.all_arguments, complete):
        yield "", f"the arguments miss the schema of {tool}: {problem}", f"Correct `args` to fit the schema of {tool}."


def _wrong_names(arguments: dict[str, Origin], signature: _Signature) -> Iterator[tuple[str, str, str]]:
    unknown = [name for name in arguments if name not in signature.names] if signature.is_closed else []
    missing = [name for name in signature.required if name not in arguments]
    if unknown:
        unused = [name for name in signature.names if name not in arguments]
        lacks = f", and needs {listed(missing)}" if missing else ""
        fix = f"{nearest(unknown[0], unused)}Its arguments are: {listed(signature.names, 30)}."
        yield unknown[0], f"{signature.tool} has no argument {listed(unknown)}{lacks}", fix
    elif missing:
        yield "", f"{signature.tool} needs {listed(missing)}", f"Add {listed(missing)} to `args`."


def _wrong_values(
    plan: Analysis, call: Call, arguments: dict[str, Origin], signature: _Signature
) -> Iterator[tuple[str, str, str]]:
    for name, origin in arguments.items():
        if signature.is_closed and name not in signature.names:
            continue
        if origin.dependencies:
            problem = signature.one_argument.problem_so_far({name: known_parts(call.args[name])})
        else:
            problem = _first_problem(signature.one_argument, [{name: value} for value in origin.values])
        if problem:
            fix = f'Change {quoted(name)} to fit. Nothing is coerced: `5` and `"5"` are different values.'
            yield name, f"an argument misses the schema of {signature.tool}: {problem}", fix
        elif origin.values and name in call.guards:
            # A guard that is no schema has an issue of its own.
            with suppress(InvalidSchema):
                if problem := _first_problem(plan.schema(call.guards[name]), list(origin.values)):
                    yield name, f"{quoted(name)} misses its own guard: {problem}", "Change the value, or the guard."


def _first_problem(schema: Schema, values: list[Json]) -> str | None:
    return next(filter(None, map(schema.problem, values)), None)


def _constant_lists(plan: Analysis) -> Iterator[tuple[str, Json, int]]:
    """Each call whose `for_each.items` is a constant, with that constant and its `max_items`."""
    for name, call, _ in known_calls(plan):
        if call.for_each and plan.items(name).is_constant:
            yield name, plan.items(name).values[0], call.for_each.max_items


def items_that_are_no_list(plan: Analysis) -> Iterator[Issue]:
    for name, items, _ in _constant_lists(plan):
        if not isinstance(items, list):
            message = f"In {quoted(name)}, `for_each.items` is {type_name(items)}, and must be a list."
            yield blocking("invalid_node", message, "Write a list, or an expression that gives one.", name).at(*ITEMS)


def too_many_items(plan: Analysis) -> Iterator[Issue]:
    for name, items, most in _constant_lists(plan):
        if isinstance(items, list) and len(items) > most:
            message = f"{quoted(name)} goes through {len(items):,} items, so it fails: its `max_items` is {most:,}."
            fix = f"Raise `max_items` to {len(items)}, or shorten the list."
            yield advisory("too_many_items", message, fix, name).at("for_each", "max_items")


def guards_without_argument(plan: Analysis) -> Iterator[Issue]:
    for name, call, _ in known_calls(plan):
        arguments = plan.arguments(name)
        for guard in call.guards:
            if guard not in arguments and ALL_ARGUMENTS not in arguments:
                message = f"{quoted(name)} has a guard for {quoted(guard)}, which is not among its `args`."
                fix = f"{nearest(guard, arguments)}Name one of {listed(arguments)}, or remove the guard."
                yield blocking("invalid_node", message, fix, name).at("guards", guard)


def unguarded_arguments(plan: Analysis) -> Iterator[Issue]:
    """Finds arguments decided during the run that no preview shows, no person confirms, and no guard limits."""
    for name, call, tool in known_calls(plan):
        for argument in () if call.confirm else plan.unguarded(name):
            if plan.previewable.shows(name, argument):
                continue
            origin = plan.arguments(name)[argument]
            if argument == ALL_ARGUMENTS:
                what = "all its arguments from one expression"
                fix = "Write each argument under `args` by its name, and give each open one a schema under `guards`."
            else:
                what = f"the argument {quoted(argument)}"
                fix = (
                    f"Add {quoted(argument)} to `guards`, with a JSON Schema as tight as you can make it, such as "
                    "`{type: integer, minimum: 1, maximum: 100}` or `{enum: [a, b]}`. `true` allows anything."
                )
            causes = ", ".join(map(str, origin.dependencies[:3])) + ", …" * (len(origin.dependencies) > 3)
            message = (
                f"{quoted(name)} gives the {tool.effect} tool {quoted(tool.name)} {what}, which the approver can't "
                f"see: it depends on {causes}."
            )
            fix += " Or set `confirm: true`, so that a person sees the real value before the call."
            yield blocking("unguarded_argument", message, fix, name).at("args", argument)
