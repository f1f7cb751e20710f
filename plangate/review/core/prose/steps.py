"""The description of one step of a plan, and the totals of all the steps' effects."""

from collections import defaultdict
from dataclasses import dataclass, field

from plangate.catalog.core.facts import ToolFacts
from plangate.plans.core.analysis.execution_counts import MAX_COUNT
from plangate.review.core.prose.arguments import Argument
from plangate.review.core.prose.bounds import GuardStrength
from plangate.review.core.prose.phrases import Code, Phrase, and_list, counted

_MAX_TOOLS = 4


@dataclass(slots=True)
class StepDescription:
    """One node in words. The prose, the effects and a node's details all show these."""

    number: int
    node: str
    label: str
    when: list[Phrase]
    legend: Phrase
    """What the names in `when` stand for."""
    max_runs: int
    """The most times that it can run. For a call, the most calls, not counting retries."""
    next_steps: Phrase
    does: Phrase = field(default_factory=list)
    tool: ToolFacts | None = None
    summary: str = ""
    """What the catalog said that the tool does."""
    arguments: list[Argument] = field(default_factory=list)
    notes: list[Phrase] = field(default_factory=list)
    if_unknown: Phrase = field(default_factory=list)
    """What happens when nobody knows whether a call happened."""

    @property
    def has_effect(self) -> bool:
        return self.tool is not None and self.tool.effect != "read"

    @property
    def unbounded(self) -> int:
        """How many of its arguments are decided during the run and can be anything."""
        return self._count_bounds("none")

    @property
    def weakly_bounded(self) -> int:
        return self._count_bounds("weak")

    def _count_bounds(self, strength: GuardStrength) -> int:
        return sum(argument.bound is not None and argument.bound.strength == strength for argument in self.arguments)


def times(max_runs: int) -> str:
    if max_runs >= MAX_COUNT:
        return "countless times"
    return {0: "never", 1: "at most once", 2: "at most twice"}.get(max_runs, f"up to {max_runs:,} times")


@dataclass(frozen=True, slots=True)
class ToolTotal:
    """The sums over all the steps that call one tool."""

    tool: ToolFacts
    steps: int
    max_runs: int
    """Steps that exclude each other are all counted, so a run may make fewer calls."""
    unbounded: int
    weakly_bounded: int
    summary: str


class Effects:
    """What a plan can change, by step and by tool. It is computed from the plan, and never taken from its author."""

    def __init__(self, steps: list[StepDescription]) -> None:
        self.steps = [step for step in steps if step.has_effect]
        by_tool = defaultdict(list)
        for step in steps:
            if step.tool:
                by_tool[step.tool.name].append(step)
        totals = sorted(map(_total, by_tool.values()), key=lambda total: total.tool.effect != "destructive")
        self.changes = [total for total in totals if total.tool.effect != "read"]
        """The tools that write or destroy, with the destructive ones first."""
        self.reads = [total for total in totals if total.tool.effect == "read"]
        self.unbounded = sum(total.unbounded for total in self.changes)

    @property
    def riskiest_first(self) -> list[StepDescription]:
        return sorted(
            self.steps, key=lambda step: (not step.unbounded, not _destroys(step.tool), not step.weakly_bounded)
        )

    @property
    def headline(self) -> Phrase:
        if not self.changes:
            return ["It changes nothing."]
        calls: list[Phrase] = [[Code(total.tool.name), f" {times(total.max_runs)}"] for total in self.changes]
        if len(calls) > _MAX_TOOLS:
            calls[_MAX_TOOLS:] = [[counted(len(calls) - _MAX_TOOLS, "more tool") + " with effects"]]
        return ["It can call ", *and_list(calls), "."]


def _destroys(tool: ToolFacts | None) -> bool:
    return tool is not None and tool.effect == "destructive"


def _total(steps: list[StepDescription]) -> ToolTotal:
    assert steps[0].tool
    return ToolTotal(
        tool=steps[0].tool,
        steps=len(steps),
        max_runs=sum(step.max_runs for step in steps),
        unbounded=sum(step.unbounded for step in steps),
        weakly_bounded=sum(step.weakly_bounded for step in steps),
        summary=steps[0].summary,
    )
