"""Expressions in words, for readers who don't program. Whatever has no plain wording stays as its author wrote it."""

import ast

from plangate.plans.core.expressions.syntax import parse
from plangate.review.core.phrases import Code, Phrase, joined

_COMPARISONS: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Eq: ("is", "is not"),
    ast.NotEq: ("is not", "is"),
    ast.Lt: ("is less than", "is at least"),
    ast.LtE: ("is at most", "is more than"),
    ast.Gt: ("is more than", "is at most"),
    ast.GtE: ("is at least", "is less than"),
    ast.In: ("is in", "is not in"),
    ast.NotIn: ("is not in", "is in"),
}
_DEEPEST = 3


def claim(condition: str, holds: bool = True) -> Phrase:
    """What must be so for the condition to give `holds`. With "or" in it, it comes in parentheses."""
    return _claim(condition.strip(), parse(condition), holds, 0)


def _claim(source: str, tree: ast.expr, holds: bool, depth: int) -> Phrase:
    def code(part: ast.expr) -> Code:
        return Code(ast.get_source_segment(source, part))

    match tree:
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            return [code(left), f" {_COMPARISONS[type(operator)][not holds]} ", code(right)]
        case ast.UnaryOp(op=ast.Not(), operand=operand) if depth < _DEEPEST:
            return _claim(source, operand, not holds, depth + 1)
        case ast.BoolOp(op=operator, values=values) if depth < _DEEPEST and len(values) <= 8:
            parts = [_claim(source, value, holds, depth + 1) for value in values]
            every = isinstance(operator, ast.And) == holds
            said = joined(parts, " and " if every else " or ")
            return said if every and not depth else ["(", *said, ")"]
    return [code(tree), " is true" if holds else " is false"]
