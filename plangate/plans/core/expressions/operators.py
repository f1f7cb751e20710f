"""Arithmetic, comparison and indexing, with nothing coerced."""

import ast
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import TypeAlias

from plangate.common.jsontext import Json
from plangate.common.limits import INTEGER_BOUND
from plangate.common.wording import listed, quoted
from plangate.plans.core.expressions.evaluation import (
    TOO_LARGE,
    UNIT,
    Evaluation,
    ExpressionFailed,
    MissingValue,
    check_number,
    expect,
    type_name,
)

Operator: TypeAlias = Callable[[Evaluation, Json, Json], Json]
NUMBERS = (int, float, Decimal)
"""Only an `ExactExpression` has decimals, and it has no floats."""


def number_operator(symbol: str, apply: Callable[[Json, Json], Json]) -> Operator:
    def calculate(evaluation: Evaluation, left: Json, right: Json) -> Json:
        if type(left) not in NUMBERS or type(right) not in NUMBERS:
            raise ExpressionFailed(f"`{symbol}` can't combine {type_name(left)} and {type_name(right)}")
        try:
            result = check_number(apply(left, right))
        except ZeroDivisionError:
            raise ExpressionFailed("division by zero") from None
        except OverflowError:
            raise ExpressionFailed(TOO_LARGE) from None
        evaluation.spend(2 * UNIT + _bits(left) + _bits(right) + _bits(result))
        return result

    return calculate


def _bits(number: Json) -> int:
    return number.bit_length() if type(number) is int else 0


def _power(base: Json, exponent: Json) -> Json:
    if type(exponent) is int and (_bits(base) - 1) * exponent > INTEGER_BOUND.bit_length() and exponent > 0:
        raise OverflowError
    result = base**exponent
    if type(result) is complex:
        raise ExpressionFailed("a negative number has no fractional power")
    return result


add_numbers = number_operator("+", operator.add)
_multiply_numbers = number_operator("*", operator.mul)


def _spend_on_copy(evaluation: Evaluation, sequence: Json, times: int = 1) -> None:
    if type(sequence) is str:
        evaluation.spend_on_text(sequence, times)
    else:
        evaluation.spend(len(sequence) * times * UNIT)


def _add(evaluation: Evaluation, left: Json, right: Json) -> Json:
    if type(left) is type(right) and type(left) in (str, list):
        _spend_on_copy(evaluation, left)
        _spend_on_copy(evaluation, right)
        return left + right
    return add_numbers(evaluation, left, right)


def _multiply(evaluation: Evaluation, left: Json, right: Json) -> Json:
    sequence, times = (right, left) if type(left) is int else (left, right)
    if type(sequence) in (str, list) and type(times) is int:
        times = max(times, 0) if sequence else 0
        _spend_on_copy(evaluation, sequence, times)
        return sequence * times
    return _multiply_numbers(evaluation, left, right)


def equal(evaluation: Evaluation, left: Json, right: Json) -> bool:
    """As in JSON: `1` equals `1.0`, and neither equals `true`."""
    pending = [(left, right)]
    while pending:
        left, right = pending.pop()
        kind = type(left)
        if kind is not type(right) and not (kind in NUMBERS and type(right) in NUMBERS):
            return False
        if kind is list:
            if len(left) != len(right):
                return False
            evaluation.spend(2 * UNIT * len(left))
            pending += zip(left, right, strict=True)
        elif kind is dict:
            evaluation.spend(2 * UNIT * len(left) + sum(map(len, left)))
            if left.keys() != right.keys():
                return False
            pending += [(left[key], right[key]) for key in left]
        else:
            if kind is str:
                evaluation.spend(min(len(left), len(right)) // UNIT)
            if left != right:
                return False
    return True


def _contains(evaluation: Evaluation, wanted: Json, container: Json) -> bool:
    if type(expect(container, "`in`", list, str, dict)) is not list:
        expect(wanted, f"looking in {type_name(container)}", str)
        evaluation.spend(len(wanted) + (len(container) if type(container) is str else 0))
    elif type(wanted) is str or (type(wanted) in NUMBERS and wanted not in (0, 1)):
        # Python's own search is right for these, and much faster.
        evaluation.spend(len(container) * (2 + (len(wanted) if type(wanted) is str else _bits(wanted)) // 64))
    else:
        evaluation.spend(len(container) * 2 * UNIT)
        return any(equal(evaluation, wanted, element) for element in container)
    return wanted in container


def _ordering(symbol: str, apply: Callable[[Json, Json], bool]) -> Operator:
    def compare(evaluation: Evaluation, left: Json, right: Json) -> bool:
        if type(left) is str and type(right) is str:
            evaluation.spend(min(len(left), len(right)))
        elif type(left) not in NUMBERS or type(right) not in NUMBERS:
            raise ExpressionFailed(f"`{symbol}` can't compare {type_name(left)} with {type_name(right)}")
        return apply(left, right)

    return compare


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: _add,
    ast.Sub: number_operator("-", operator.sub),
    ast.Mult: _multiply,
    ast.Div: number_operator("/", operator.truediv),
    ast.FloorDiv: number_operator("//", operator.floordiv),
    ast.Mod: number_operator("%", operator.mod),
    ast.Pow: number_operator("**", _power),
    ast.Eq: equal,
    ast.NotEq: lambda evaluation, left, right: not equal(evaluation, left, right),
    ast.Lt: _ordering("<", operator.lt),
    ast.LtE: _ordering("<=", operator.le),
    ast.Gt: _ordering(">", operator.gt),
    ast.GtE: _ordering(">=", operator.ge),
    ast.In: _contains,
    ast.NotIn: lambda evaluation, left, right: not _contains(evaluation, left, right),
}


def index(evaluation: Evaluation, container: Json, key: Json) -> Json:
    kind = type(container)
    if kind is dict and type(key) is str:
        evaluation.spend(len(key) // UNIT)
        if key in container:
            return container[key]
        evaluation.spend(32 * UNIT)
        raise MissingValue(f"there is no key {quoted(key)}; the object has {listed(container, 6)}")
    if kind in (list, str) and type(key) is int:
        if -len(container) <= key < len(container):
            return container[key]
        raise MissingValue(f"the index is outside {type_name(container)} of length {len(container)}")
    # A skipped call's value is null, and `default(call.key, …)` must be able to stand in for it.
    failure = MissingValue if container is None else ExpressionFailed
    if type(key) is str:
        raise failure(f"{type_name(container)} has no key {quoted(key)}")
    raise failure(f"{type_name(container)} can't be indexed by {type_name(key)}")


def slice_of(evaluation: Evaluation, sequence: Json, bounds: list[Json]) -> Json:
    expect(sequence, "a slice", list, str)
    start, stop, stride = (expect(bound, "a slice's bound", int, type(None)) for bound in bounds)
    if stride == 0:
        raise ExpressionFailed("a slice's step can't be zero")
    piece = sequence[start:stop:stride]
    _spend_on_copy(evaluation, piece)
    return piece
