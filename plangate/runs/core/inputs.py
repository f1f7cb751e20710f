"""A run's input, checked against the entry's fields."""

from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.plans.core.nodes import Entry
from plangate.runs.core.program import Program, schema_for


def completed_input(program: Program, given: JsonObject) -> JsonObject:
    """The input with its defaults filled in. Refuses with every fault at once."""
    entry = program.entry.node
    fields = entry.fields if isinstance(entry, Entry) else {}
    defaults = {
        name: field["default"] for name, field in fields.items() if isinstance(field, dict) and "default" in field
    }
    values = defaults | given
    problems = {name: "it is not a field of this plan" for name in given if name not in fields}
    for name, field in fields.items():
        if problem := schema_for(field).problem(values[name]) if name in values else "it is required":
            problems[name] = problem
    if problems:
        message = " ".join(f"Input `{name}`: {problem}." for name, problem in problems.items())
        expected = ", ".join(f"`{name}`" for name in fields) or "no fields"
        raise Refusal("invalid_input", message, f"Start it again with {expected}. The run is unspent.", fields=problems)
    return {name: values[name] for name in fields}
