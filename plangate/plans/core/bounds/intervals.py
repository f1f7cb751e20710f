"""Bounds a tool's `amount` by interval arithmetic, from the ranges of the arguments that it reads.

An amount that fails is unbounded, so a bound also needs proof that the expression can't fail.
"""

import ast
import decimal
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, reduce

from plangate.plans.core.amounts import UNBOUNDED
from plangate.plans.core.bounds.ranges import ZERO, Interval, Range, list_of, of_constant, union
from plangate.plans.core.expressions import ExpressionFailed, Scope
from plangate.plans.core.expressions.exact import ExactExpression
from plangate.plans.core.expressions.syntax import parse

# Rounded outward, and more coarsely than an amount is, so that no rounded amount lies outside.
_DOWN = decimal.Context(prec=40, rounding=decimal.ROUND_FLOOR)
_UP = decimal.Context(prec=40, rounding=decimal.ROUND_CEILING)
_LARGEST = Decimal("1e100")
_BOOLEAN = of_constant(True)
_OPERATIONS: dict[type[ast.AST], Callable[[decimal.Context, Decimal, Decimal], Decimal]] = {
    ast.Add: decimal.Context.add,
    ast.Sub: decimal.Context.subtract,
    ast.Mult: decimal.Context.multiply,
    ast.Div: decimal.Context.divide,
    ast.FloorDiv: lambda context, left, right: context.divide(left, right).to_integral_value(decimal.ROUND_FLOOR),
}


class _NoBound(Exception):
    pass


def largest_amount(amount: str, known: Scope, range_of: Callable[[str], Range]) -> Decimal:
    """The most that the expression can give, without its sign. `known` fails for an argument that is not known."""
    try:
        low, high = _number(_Bounder(known, range_of).of(_tree(amount)), or_text=True)
    except _NoBound:
        return UNBOUNDED
    return max(low.copy_abs(), high.copy_abs())


_tree = lru_cache(maxsize=1024)(parse)


@lru_cache(maxsize=4096)
def _compiled(node: ast.expr) -> ExactExpression:
    return ExactExpression(ast.unparse(node))


class _Bounder:
    """Gives the range of each part of an expression, or raises _NoBound if that part may fail."""

    def __init__(self, known: Scope, range_of: Callable[[str], Range]) -> None:
        self._known, self._range_of = known, range_of
        self._variables: dict[str, Range] = {}

    def of(self, node: ast.expr) -> Range:
        found = self._maybe_absent(node)
        if "absent" in found.types:
            raise _NoBound
        return found

    def _maybe_absent(self, node: ast.expr) -> Range:
        if known := self._if_known(node):
            return of_constant(known[0])
        match node:
            case ast.Name(name):
                return self._variables.get(name) or self._range_of(name)
            case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
                return _only(self.of(owner), "object").inside(key)
            case ast.BinOp(left, operator, right):
                return _numbers(_calculate(type(operator), _number(self.of(left)), _number(self.of(right))))
            case ast.UnaryOp(ast.USub(), operand):
                return _numbers(_calculate(ast.Sub, ZERO, _number(self.of(operand))))
            case ast.IfExp(test, then, otherwise):
                if (decided := self._if_known(test)) and type(decided[0]) is bool:
                    return self.of(then if decided[0] else otherwise)
                self._check_condition(test)
                return self.of(then) | self.of(otherwise)
            case ast.List(elements):
                return list_of(list(map(self.of, elements)))
            case ast.ListComp(element, [loop]) | ast.GeneratorExp(element, [loop]):
                return self._comprehension(element, loop)
            case ast.Call(ast.Name("default"), [attempt, fallback]):
                found = self._maybe_absent(attempt)
                return found.present | self.of(fallback) if "absent" in found.types else found
            case ast.Call(ast.Name(function), arguments):
                return _numbers(_call(function, list(map(self.of, arguments))))
        raise _NoBound

    def _if_known(self, node: ast.expr) -> list[object]:
        """`[value]` if the known arguments decide it, and otherwise `[]`."""
        expression = _compiled(node)
        try:
            return [expression.evaluate(self._known)] if expression.references.isdisjoint(self._variables) else []
        except ExpressionFailed:
            return []

    def _check_condition(self, node: ast.expr) -> None:
        """Raises _NoBound unless it is sure to give a boolean."""
        match node:
            case ast.BoolOp(_, operands):
                for operand in operands:
                    self._check_condition(operand)
            case ast.UnaryOp(ast.Not(), operand):
                self._check_condition(operand)
            case ast.Compare(first, operators, others):
                sides = list(map(self.of, [first, *others]))
                if any(isinstance(operator, ast.In | ast.NotIn) for operator in operators):
                    _only(sides[1] if len(sides) == 2 else _BOOLEAN, "array")
                elif not all(isinstance(operator, ast.Eq | ast.NotEq) for operator in operators):
                    _only(union(sides), "number")
            case _:
                _only(self.of(node), "boolean")

    def _comprehension(self, element: ast.expr, loop: ast.comprehension) -> Range:
        source, outer = _only(self.of(loop.iter), "array"), self._variables
        length = source.types["array"]
        if not length.high:
            return list_of([])
        self._variables = outer | {ast.unparse(loop.target): source.inside(None)}
        for condition in loop.ifs:
            self._check_condition(condition)
        each, self._variables = self.of(element), outer
        return Range({"array": length.hull(ZERO) if loop.ifs else length}, lambda key: each)


def _call(function: str, arguments: list[Range]) -> Interval:
    match function, arguments:
        case "len", [sized]:
            if not sized.types or not sized.types.keys() <= {"string", "array", "object"}:
                raise _NoBound
            return reduce(Interval.hull, sized.types.values())
        case "sum", [numbers]:
            length = _finite(_only(numbers, "array").types["array"])
            return _calculate(ast.Mult, length, _number(numbers.inside(None))) if length.high else ZERO
        case "min" | "max", [numbers] if _only(numbers, "array").types["array"].low:
            return _number(numbers.inside(None))
        case "min" | "max", [_, _, *_]:
            return Interval(*map(min if function == "min" else max, zip(*map(_number, arguments), strict=True)))
        case "abs", [number]:
            low, high = _number(number)
            return Interval(max(low, high.copy_negate(), Decimal(0)), max(high, low.copy_negate()))
        case "float", [number]:
            return _calculate(ast.Add, ZERO, _number(number, or_text=True))
        case ("int" | "round", [number]) | ("round", [number, _]):
            return _rounded(_number(number), _number(arguments[1]) if arguments[1:] else ZERO)
    raise _NoBound


def _rounded(number: Interval, digits: Interval) -> Interval:
    """An interval that holds the number, whichever way it is rounded to that many digits."""
    if digits.low != digits.high or digits.low % 1 or abs(digits.low) > 20 or max(map(abs, number)) > 10**19:
        raise _NoBound
    step = Decimal(1).scaleb(-digits.low)
    return Interval(_DOWN.quantize(number.low, step), _UP.quantize(number.high, step))


def _calculate(operator: type[ast.AST], left: Interval, right: Interval) -> Interval:
    operation = _OPERATIONS.get(operator)
    if not operation or (operator in (ast.Div, ast.FloorDiv) and right.low <= 0 <= right.high):
        raise _NoBound
    corners = [(one, other) for one in left for other in right]
    return _finite(
        Interval(min(operation(_DOWN, *each) for each in corners), max(operation(_UP, *each) for each in corners))
    )


def _numbers(interval: Interval) -> Range:
    return Range({"number": interval})


def _number(values: Range, *, or_text: bool = False) -> Interval:
    """The interval of values that are sure to be numbers, or with `or_text` to spell one."""
    if not values.types or not values.types.keys() <= ({"number", "string"} if or_text else {"number"}):
        raise _NoBound
    intervals = (values.spelled if kind == "string" else interval for kind, interval in values.types.items())
    return _finite(reduce(Interval.hull, intervals))


def _finite(interval: Interval) -> Interval:
    if not -_LARGEST <= interval.low <= interval.high <= _LARGEST:
        raise _NoBound
    return interval


def _only(values: Range, kind: str) -> Range:
    if values.types.keys() != {kind}:
        raise _NoBound
    return values
