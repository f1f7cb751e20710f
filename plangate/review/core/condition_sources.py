"""What a condition really rests on. An author names the nodes, so `manager.approved` may be the author's own word."""

from collections.abc import Iterable
from functools import cache

from plangate.plans.core.analysis import Analysis
from plangate.plans.core.nodes import Branch, Call, Entry, Reason, Select
from plangate.review.core.arguments import sources_of
from plangate.review.core.conditions import Outcome
from plangate.review.core.phrases import Code, Phrase, joined, written

_MOST_NAMES = 6
_LONGEST_VALUE = 200


class ConditionSources:
    """For a plan with no blocking issue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._meaning = cache(self._meaning_of)
        self._names = cache(self._names_in)

    def foregone(self, outcome: Outcome) -> Phrase:
        """A remark on an outcome that is settled before the run."""
        handle = self._analysis.only_handle(outcome.node)
        return [] if handle is None else [f" (this is {'always' if handle == outcome.handle else 'never'} so)"]

    def legend(self, outcomes: Iterable[Outcome]) -> Phrase:
        """What each name in these conditions stands for, unless it is a tool's result."""
        names = sorted(
            {name for outcome in outcomes if outcome.handle != "error" for name in self._names(outcome.node)}
        )
        said = [[Code(name), " is ", *self._meaning(name)] for name in names[:_MOST_NAMES]]
        if names[_MOST_NAMES:]:
            said.append(["more names are no tool's result either"])
        return ["here ", *joined(said, "; ")] if said else []

    def _names_in(self, chooser: str) -> list[str]:
        nodes = self._analysis.nodes
        if not isinstance(nodes[chooser], Branch | Select):
            return []
        (condition,) = self._analysis.parsed.values[chooser].values()
        assert condition
        names = sorted(name for name in condition.references if name in nodes and not isinstance(nodes[name], Call))
        return names[: _MOST_NAMES + 1]

    def _meaning_of(self, name: str) -> Phrase:
        node, origin = self._analysis.nodes[name], self._analysis.value(name)
        if isinstance(node, Entry):
            return ["the input of whoever starts the run"]
        if isinstance(node, Reason):
            return ["a model's answer"]
        if origin.sources:
            return ["computed from ", *sources_of(origin)]
        text = written(origin.values[0]) if origin.values else ""
        return ["fixed by the author", *([" as ", text] if 0 < len(text) <= _LONGEST_VALUE else [])]
