"""The constructs of the language. Each function takes compiled parts, and returns the closure that evaluates them."""

import ast
import re
from typing import NamedTuple

from plangate.common.jsontext import Json
from plangate.common.wording import quoted
from plangate.plans.core.expressions.evaluation import (
    UNIT,
    Compiled,
    Evaluation,
    ExpressionFailed,
    MissingValue,
    expect,
    type_name,
)
from plangate.plans.core.expressions.functions import Function, text_of
from plangate.plans.core.expressions.operators import NUMBERS, Operator, add_numbers, index
from plangate.plans.core.expressions.syntax import InvalidExpression

# Without `n`, which reads the machine's locale, and `c`, which can make a lone surrogate.
_FORMAT = re.compile(r"([^\ud800-\udfff]?[<>=^])?[-+ ]?#?0?[0-9]{0,3}[,_]?(\.[0-9]{1,3})?[bdeEfFgGosxX%]?")


def node_value(name: str) -> Compiled:
    def read(evaluation: Evaluation) -> Json:
        try:
            return evaluation.scope.value(name)
        except KeyError:
            raise MissingValue(f"{quoted(name)} did not run on this route") from None

    return read


def key_of(owner: Compiled, key: str) -> Compiled:
    def read(evaluation: Evaluation) -> Json:
        container = owner(evaluation)
        return container[key] if type(container) is dict and key in container else index(evaluation, container, key)

    return read


def default(attempt: Compiled, fallback: Compiled) -> Compiled:
    def either(evaluation: Evaluation) -> Json:
        try:
            return attempt(evaluation)
        except MissingValue:
            evaluation.spend(16 * UNIT)
        return fallback(evaluation)

    return either


def arithmetic(first: Compiled, rest: list[tuple[Operator, Compiled]]) -> Compiled:
    def calculate(evaluation: Evaluation) -> Json:
        result = first(evaluation)
        for operator, operand in rest:
            result = operator(evaluation, result, operand(evaluation))
        return result

    return calculate


def signed(operand: Compiled, *, negative: bool) -> Compiled:
    def calculate(evaluation: Evaluation) -> Json:
        number = expect(operand(evaluation), "a sign", *NUMBERS)
        return add_numbers(evaluation, 0, -number if negative else number)

    return calculate


def comparison(first: Compiled, rest: list[tuple[Operator, Compiled]]) -> Compiled:
    def compare(evaluation: Evaluation) -> bool:
        left = first(evaluation)
        for operator, operand in rest:
            right = operand(evaluation)
            if not operator(evaluation, left, right):
                return False
            left = right
        return True

    return compare


def negation(operand: Compiled) -> Compiled:
    return lambda evaluation: not expect(operand(evaluation), "`not`", bool)


def and_or(operands: list[Compiled], *, stop_at: bool) -> Compiled:
    word = "`or`" if stop_at else "`and`"

    def decide(evaluation: Evaluation) -> bool:
        for operand in operands:
            if expect(operand(evaluation), word, bool) == stop_at:
                return stop_at
        return not stop_at

    return decide


def if_else(condition: Compiled, then: Compiled, otherwise: Compiled) -> Compiled:
    return lambda evaluation: then(evaluation) if expect(condition(evaluation), "`if`", bool) else otherwise(evaluation)


def mapping(entries: list[tuple[Compiled, Compiled]]) -> Compiled:
    def key_from(evaluation: Evaluation, compiled: Compiled) -> Json:
        key = expect(compiled(evaluation), "an object's key", str)
        evaluation.spend(len(key) // UNIT)
        return key

    return lambda evaluation: {key_from(evaluation, key): value(evaluation) for key, value in entries}


def call(name: str, function: Function, arguments: list[Compiled]) -> Compiled:
    needed_by, typed = f"{name}()", list(zip(arguments, function.takes, strict=False))

    def apply(evaluation: Evaluation) -> Json:
        return function.apply(evaluation, *[expect(part(evaluation), needed_by, *kinds) for part, kinds in typed])

    return apply


class Loop(NamedTuple):
    slot: int
    source: Compiled
    conditions: list[Compiled]


def comprehension(loops: list[Loop], element: Compiled, cost: int) -> Compiled:
    """Each turn of a loop is charged `cost`, which covers all the syntax that it might evaluate."""

    def gather(evaluation: Evaluation, level: int, results: list[Json]) -> list[Json]:
        slot, source, conditions = loops[level]
        values = expect(source(evaluation), "`for`", list)
        evaluation.spend(cost * len(values))
        innermost = level == len(loops) - 1
        for value in values:
            evaluation.variables[slot] = value
            for condition in conditions:
                if not expect(condition(evaluation), "`if`", bool):
                    break
            else:
                if innermost:
                    results.append(element(evaluation))
                else:
                    gather(evaluation, level + 1, results)
        return results

    return lambda evaluation: gather(evaluation, 0, [])


def format_spec(field: ast.FormattedValue) -> str:
    """The format after the colon in an f-string, if it is one that is supported."""
    if field.conversion != -1:
        raise InvalidExpression("f-strings have no `!r`, `!s`, `!a` or `=`", "Write `{value}` or `{value:.2f}`.")
    parts = field.format_spec.values if isinstance(field.format_spec, ast.JoinedStr) else []
    written = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
    if len(written) < len(parts) or not _FORMAT.fullmatch("".join(written)):
        raise InvalidExpression(
            "an f-string's format is not supported",
            "Use a fixed one such as `.2f`, `,` or `>8`, with widths below 1,000.",
        )
    return "".join(written)


def apply_format(evaluation: Evaluation, value: Json, form: str) -> str:
    if not form:
        return text_of(evaluation, value)
    try:
        text = format(expect(value, f"the format `{form}`", *NUMBERS, str), form)
    except (ValueError, OverflowError):
        raise ExpressionFailed(f"the format `{form}` does not fit {type_name(value)}") from None
    evaluation.spend(4 * UNIT + 4 * len(text))
    return text
