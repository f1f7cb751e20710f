"""Conditions in words, for readers who don't program. Whatever has no plain wording stays as its author wrote it."""

import ast
from collections.abc import Iterable
from functools import cache
from itertools import islice

from plangate.plans.core.analysis import Analysis
from plangate.plans.core.expressions.syntax import parse
from plangate.plans.core.nodes import Branch, Call, Entry, Reason, Select
from plangate.review.core.prose.arguments import describe_dependencies
from plangate.review.core.prose.choices import Choice, Choices
from plangate.review.core.prose.phrases import Code, Phrase, and_list, as_json, counted, join_phrases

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


class Conditions:
    """For a plan with no blocking issue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._choices = analysis, Choices(analysis.routes)
        self._condition_sources = ConditionSources(analysis)
        self._said: dict[Choice, Phrase] = {}

    def when(self, node: str) -> list[Phrase]:
        """A line for each way to the node. One of them must hold, and each says where it leaves conditions out."""
        paths = self._choices.preconditions[node]
        if paths.paths == {0}:
            return [["Always, unless the run stops earlier" if paths.complete else "Depending on earlier choices"]]
        first, *others = (self._describe_path(path) for path in sorted(paths.paths))
        more = [] if paths.complete else [", and depending on other earlier choices"]
        return [["Only if ", *first, *more], *(["or if ", *path, *more] for path in others)]

    def legend(self, node: str) -> Phrase:
        """What the names in `when` stand for."""
        return self._condition_sources.legend(
            choice for path in self._choices.preconditions[node].paths for choice in self._nearest(path)
        )

    def _nearest(self, path: int) -> list[Choice]:
        return list(islice(self._choices.choices(path), _NEAREST))

    def _describe_path(self, path: int) -> Phrase:
        nearest = self._nearest(path)
        for choice in nearest:
            if choice not in self._said:
                self._said[choice] = self._outcome(*choice) + self._condition_sources.foregone(choice)
        earlier = path.bit_count() - len(nearest)
        rest = [f", and depending on {counted(earlier, 'earlier choice')}"] if earlier else []
        said = [self._said[choice] for choice in reversed(nearest)]
        if path.bit_count() > 1:
            said = [["(", *part, ")"] if _OR in part else part for part in said]
        return [*join_phrases(said, ", and "), *rest]

    def _outcome(self, name: str, handle: str) -> Phrase:
        match self._analysis.nodes[name]:
            case _ if handle == "error":
                return [Code(name), " fails"]
            case Branch(when=condition) if len(condition) <= _REPEATED_UP_TO:
                return describe_condition(condition, handle == "match")
            case Branch():
                return [Code(name), " says yes" if handle == "match" else " says no"]
            case Select(by=choice):
                subject = [Code(choice)] if len(choice) <= _REPEATED_UP_TO else ["the choice of ", Code(name)]
                if handle != "default":
                    case = _case(handle) if len(handle) <= _REPEATED_UP_TO else "one of its cases, with a long label"
                    return [*subject, " is ", case]
                cases = [case for case in self._analysis.routes.targets[name] if case.startswith("case:")]
                if 0 < len("".join(cases)) <= _REPEATED_UP_TO:
                    return [*subject, " is not ", *and_list([[_case(case)] for case in sorted(cases)], "nor")]
                return [*subject, " is none of the cases of ", Code(name)]
            case Call(on_indeterminate="skip"):
                return [Code(name), " succeeds or is skipped"]
        return [Code(name), " succeeds"]


def _case(handle: str) -> Code:
    return as_json(handle.removeprefix("case:"))


def describe_condition(condition: str, holds: bool = True) -> Phrase:
    """What must be so for the condition to give `holds`."""
    return _claim(condition.strip(), parse(condition), holds, 0)


def _claim(dependency: str, tree: ast.expr, holds: bool, depth: int) -> Phrase:
    def code(part: ast.expr) -> Code:
        return Code(ast.get_source_segment(dependency, part))

    match tree:
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            return [code(left), f" {_COMPARISONS[type(operator)][not holds]} ", code(right)]
        case ast.UnaryOp(op=ast.Not(), operand=operand) if depth < _DEEPEST:
            return _claim(dependency, operand, not holds, depth + 1)
        case ast.BoolOp(op=operator, values=values) if depth < _DEEPEST and len(values) <= 8:
            parts = [_claim(dependency, value, holds, depth + 1) for value in values]
            every = isinstance(operator, ast.And) == holds
            said = join_phrases(parts, " and " if every else _OR)
            return ["(", *said, ")"] if depth else said
    return [code(tree), " is true" if holds else " is false"]


_MAX_NAMES = 6
_LONGEST_VALUE = 200


class ConditionSources:
    """For a plan with no blocking issue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._meaning = cache(self._meaning_of)
        self._names = cache(self._names_in)

    def foregone(self, choice: Choice) -> Phrase:
        """A remark on an outcome that is settled before the run."""
        handle = self._analysis.fixed_handle(choice.node)
        return [] if handle is None else [f" (this is {'always' if handle == choice.handle else 'never'} so)"]

    def legend(self, choices: Iterable[Choice]) -> Phrase:
        """What each name in these conditions stands for, unless it is a tool's result."""
        names = sorted({name for choice in choices if choice.handle != "error" for name in self._names(choice.node)})
        said = [[Code(name), " is ", *self._meaning(name)] for name in names[:_MAX_NAMES]]
        if names[_MAX_NAMES:]:
            said.append(["more names are no tool's result either"])
        return ["here ", *join_phrases(said, "; ")] if said else []

    def _names_in(self, chooser: str) -> list[str]:
        nodes = self._analysis.nodes
        if not isinstance(nodes[chooser], Branch | Select):
            return []
        (condition,) = self._analysis.parsed.values[chooser].values()
        assert condition
        names = sorted(name for name in condition.references if name in nodes and not isinstance(nodes[name], Call))
        return names[: _MAX_NAMES + 1]

    def _meaning_of(self, name: str) -> Phrase:
        node, origin = self._analysis.nodes[name], self._analysis.value(name)
        if isinstance(node, Entry):
            return ["the input of whoever starts the run"]
        if isinstance(node, Reason):
            return ["a model's answer"]
        if origin.dependencies:
            return ["computed from ", *describe_dependencies(origin)]
        text = as_json(origin.values[0]) if origin.values else ""
        return ["fixed by the author", *([" as ", text] if 0 < len(text) <= _LONGEST_VALUE else [])]
