"""Expressions with decimals in place of binary floats, for the amount of a call and the sentence that describes it."""

import ast
import decimal
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from plangate.common.jsontext import Json
from plangate.plans.core.expressions.compiler import Compiler, Expression
from plangate.plans.core.expressions.evaluation import Compiled, Evaluation, ExpressionFailed, Scope
from plangate.plans.core.expressions.functions import FUNCTIONS
from plangate.plans.core.expressions.operators import OPERATORS, number_operator

ARITHMETIC = decimal.Context(prec=50, Emin=-400, Emax=400)
"""Only a result of more than 50 digits is rounded, such as a third."""


class ExactExpression(Expression):
    """An expression in which `0.1 + 0.2` is `0.3`. Its scope must give values that have been through `exactly`."""

    __slots__ = ()

    def __init__(self, text: str) -> None:
        super().__init__(text, _ExactCompiler)

    def evaluate(self, scope: Scope) -> Json:
        try:
            with decimal.localcontext(ARITHMETIC):
                return super().evaluate(scope)
        except decimal.DecimalException:
            raise ExpressionFailed("a number is undefined or out of range") from None


def exactly(value: Json) -> Json:
    """The value with each float as the number that its JSON spells."""
    if type(value) is float:
        number = Decimal(repr(value))
        return int(number) if value.is_integer() else number
    if type(value) is list:
        return list(map(exactly, value))
    return {key: exactly(part) for key, part in value.items()} if type(value) is dict else value


def _divide(left: Json, right: Json) -> Decimal:
    return Decimal(left) / Decimal(right)


def _floor_divide(left: Json, right: Json) -> int:
    """Rounds down, as the language does. A `Decimal` would round toward zero."""
    return Fraction(left) // Fraction(right)


def _power(evaluation: Evaluation, base: Json, exponent: Json) -> Json:
    gives_a_float = type(base) is int and type(exponent) is int and exponent < 0
    return OPERATORS[ast.Pow](evaluation, Decimal(base) if gives_a_float else base, exponent)


def _float(evaluation: Evaluation, value: Json) -> Decimal:
    FUNCTIONS["float"].apply(evaluation, value)  # refuses what is no number, or too large
    return ARITHMETIC.create_decimal(value.strip() if type(value) is str else value)


def _giving_decimals(function: Callable[..., Json]) -> Callable[..., Json]:
    return lambda *arguments: exactly(function(*arguments))


class _ExactCompiler(Compiler):
    operators = OPERATORS | {
        ast.Div: number_operator("/", _divide),
        ast.FloorDiv: number_operator("//", _floor_divide),
        ast.Mod: number_operator("%", lambda left, right: left - right * _floor_divide(left, right)),
        ast.Pow: _power,
    }
    functions = FUNCTIONS | {
        "float": replace(FUNCTIONS["float"], apply=_float),
        "parse_json": replace(FUNCTIONS["parse_json"], apply=_giving_decimals(FUNCTIONS["parse_json"].apply)),
    }

    def _constant(self, node: ast.Constant) -> Compiled:
        super()._constant(node)
        value = exactly(node.value)
        return lambda evaluation: value
