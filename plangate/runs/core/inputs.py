"""Builds and checks a run's input, from the fields that the approver fixed, those given at the start, and defaults.

A `Program` is a plan compiled for running. Its entry node declares the input fields, each with a JSON Schema.
"""

from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encode, same
from plangate.common.schemas import schema_for
from plangate.common.wording import quoted, shortened
from plangate.plans.core.nodes import Entry
from plangate.runs.core.program import Program


def input_to_start(program: Program, fixed: JsonObject, given: JsonObject) -> JsonObject:
    """The whole input of a new run. `given` is from whoever starts it, and may not change the approver's `fixed`."""
    overridden = [name for name in fixed if name in given and not same(fixed[name], given[name])]
    refuse_fields(
        {name: f"its approver fixed it as {shortened(encode(fixed[name]).decode())}" for name in overridden},
        "Start the plan without that field. For another value, unfreeze the plan and have it approved again.",
    )
    values = completed_input(program, given | fixed)
    _check_against_calls(program, values)
    return values


def check_partial_input(program: Program, given: JsonObject) -> None:
    """Checks the fields that are given so far, and allows others to be missing."""
    refuse_fields(_field_problems(program, given), "Correct the input.")
    _check_against_calls(program, given)


def completed_input(program: Program, given: JsonObject) -> JsonObject:
    """The input with its defaults filled in, checked against the entry's fields."""
    fields = fields_of(program)
    defaults = {
        name: field["default"] for name, field in fields.items() if isinstance(field, dict) and "default" in field
    }
    values = defaults | given
    if problems := _field_problems(program, values) | {name: "it is required" for name in fields if name not in values}:
        expected = ", ".join(map(quoted, fields)) or "no fields"
        refuse_fields(problems, f"Start it again with {expected}. The plan can still run.")
    return {name: values[name] for name in fields}


def fields_of(program: Program) -> JsonObject:
    """The schema of each input field."""
    entry = program.entry.node
    return entry.fields if isinstance(entry, Entry) else {}


def _field_problems(program: Program, values: JsonObject) -> dict[str, str]:
    fields = fields_of(program)
    problems = {
        name: schema_for(fields[name]).problem(value) if name in fields else "it is not a field of this plan"
        for name, value in values.items()
    }
    return {name: problem for name, problem in problems.items() if problem}


def _check_against_calls(program: Program, values: JsonObject) -> None:
    """Refuses values that would make a call break its tool's schema, or the plan's limits on arguments and lists."""
    problems = program.input_limits.problems(values) if values else {}
    refuse_fields(problems, "Give a value that the call accepts. The plan can still run.")


def refuse_fields(problems: dict[str, str], fix: str) -> None:
    """Raises one Refusal that names each field's problem, unless `problems` is empty. `fix` is advice to the user."""
    if problems:
        message = " ".join(f"Input {quoted(name)}: {problem}." for name, problem in problems.items())
        raise Refusal("invalid_input", message, fix, fields=problems)
