"""Conditions in words, for readers who don't program. Whatever has no plain wording stays as its author wrote it."""

import ast
from itertools import islice

from plangate.plans.core.analysis import Analysis
from plangate.plans.core.expressions.syntax import parse
from plangate.plans.core.nodes import Branch, Call, Select
from plangate.review.core.condition_sources import ConditionSources
from plangate.review.core.conditions import Conditions, Outcome
from plangate.review.core.phrases import Code, Phrase, counted, joined, listed, written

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
_OR = " or "
_DEEPEST = 3
_NEAREST = 4
_REPEATED_UP_TO = 200
"""Characters. A longer expression is told once, at its own step, and the steps behind it name that step."""


class Wording:
    """For a plan with no blocking issue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._conditions = analysis, Conditions(analysis.routes)
        self._condition_sources = ConditionSources(analysis)
        self._said: dict[Outcome, Phrase] = {}

    def when(self, node: str) -> list[Phrase]:
        """A line for each way to the node. One of them must hold, and each says where it leaves conditions out."""
        ways = self._conditions.ways[node]
        if ways.each == {0}:
            return [["Always, unless the run stops earlier" if ways.complete else "Depending on earlier choices"]]
        first, *others = (self._way(way) for way in sorted(ways.each))
        more = [] if ways.complete else [", and depending on other earlier choices"]
        return [["Only if ", *first, *more], *(["or if ", *way, *more] for way in others)]

    def legend(self, node: str) -> Phrase:
        """What the names in `when` stand for."""
        return self._condition_sources.legend(
            outcome for way in self._conditions.ways[node].each for outcome in self._nearest(way)
        )

    def _nearest(self, way: int) -> list[Outcome]:
        return list(islice(self._conditions.outcomes(way), _NEAREST))

    def _way(self, way: int) -> Phrase:
        nearest = self._nearest(way)
        for outcome in nearest:
            if outcome not in self._said:
                self._said[outcome] = self._outcome(*outcome) + self._condition_sources.foregone(outcome)
        earlier = way.bit_count() - len(nearest)
        rest = [f", and depending on {counted(earlier, 'earlier choice')}"] if earlier else []
        said = [self._said[outcome] for outcome in reversed(nearest)]
        if way.bit_count() > 1:
            said = [["(", *part, ")"] if _OR in part else part for part in said]
        return [*joined(said, ", and "), *rest]

    def _outcome(self, name: str, handle: str) -> Phrase:
        match self._analysis.nodes[name]:
            case _ if handle == "error":
                return [Code(name), " fails"]
            case Branch(when=condition) if len(condition) <= _REPEATED_UP_TO:
                return claim(condition, handle == "match")
            case Branch():
                return [Code(name), " says yes" if handle == "match" else " says no"]
            case Select(by=choice):
                subject = [Code(choice)] if len(choice) <= _REPEATED_UP_TO else ["the choice of ", Code(name)]
                if handle != "default":
                    case = _case(handle) if len(handle) <= _REPEATED_UP_TO else "one of its cases, with a long label"
                    return [*subject, " is ", case]
                cases = [case for case in self._analysis.routes.targets[name] if case.startswith("case:")]
                if 0 < len("".join(cases)) <= _REPEATED_UP_TO:
                    return [*subject, " is not ", *listed([[_case(case)] for case in sorted(cases)], "nor")]
                return [*subject, " is none of the cases of ", Code(name)]
            case Call(on_indeterminate="skip"):
                return [Code(name), " succeeds or is skipped"]
        return [Code(name), " succeeds"]


def _case(handle: str) -> Code:
    return written(handle.removeprefix("case:"))


def claim(condition: str, holds: bool = True) -> Phrase:
    """What must be so for the condition to give `holds`."""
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
            said = joined(parts, " and " if every else _OR)
            return ["(", *said, ")"] if depth else said
    return [code(tree), " is true" if holds else " is false"]
