"""What a plan will do to the world, computed from its text and never taken from its author."""

from collections import defaultdict
from dataclasses import dataclass

from plangate.catalog.core.facts import ToolFacts
from plangate.review.core.phrases import Code, Phrase, counted, listed
from plangate.review.core.steps import Step, times

_MOST_TOOLS = 4


@dataclass(frozen=True, slots=True)
class ToolTotal:
    tool: ToolFacts
    steps: int
    most: int
    """The sum over its steps. Steps that exclude each other are all counted, so a run may fall short of it."""
    unbounded: int
    loosely_bounded: int
    summary: str


class Effects:
    def __init__(self, steps: list[Step]) -> None:
        self.steps = [step for step in steps if step.has_effect]
        by_tool = defaultdict(list)
        for step in steps:
            if step.tool:
                by_tool[step.tool.name].append(step)
        totals = sorted(map(_total, by_tool.values()), key=lambda total: total.tool.effect != "destructive")
        self.changes = [total for total in totals if total.tool.effect != "read"]
        """The destructive ones first."""
        self.reads = [total for total in totals if total.tool.effect == "read"]
        self.unbounded = sum(total.unbounded for total in self.changes)

    @property
    def gravest_first(self) -> list[Step]:
        return sorted(
            self.steps, key=lambda step: (not step.unbounded, not _destroys(step.tool), not step.loosely_bounded)
        )

    @property
    def headline(self) -> Phrase:
        if not self.changes:
            return ["It changes nothing."]
        calls: list[Phrase] = [[Code(total.tool.name), f" {times(total.most)}"] for total in self.changes]
        if len(calls) > _MOST_TOOLS:
            calls[_MOST_TOOLS:] = [[counted(len(calls) - _MOST_TOOLS, "more tool") + " with effects"]]
        return ["It can call ", *listed(calls), "."]


def _destroys(tool: ToolFacts | None) -> bool:
    return tool is not None and tool.effect == "destructive"


def _total(steps: list[Step]) -> ToolTotal:
    assert steps[0].tool
    return ToolTotal(
        tool=steps[0].tool,
        steps=len(steps),
        most=sum(step.most for step in steps),
        unbounded=sum(step.unbounded for step in steps),
        loosely_bounded=sum(step.loosely_bounded for step in steps),
        summary=steps[0].summary,
    )
