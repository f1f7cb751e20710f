"""Expressions: a subset of Python's syntax over JSON values, with bounded work and no effects."""

from plangate.plans.core.expressions.compiler import Expression
from plangate.plans.core.expressions.evaluation import Evaluation, ExpressionFailed, Scope
from plangate.plans.core.expressions.syntax import InvalidExpression

__all__ = ["Evaluation", "Expression", "ExpressionFailed", "InvalidExpression", "Scope"]
