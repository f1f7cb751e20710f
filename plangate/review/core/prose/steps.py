"""The description of one step of a plan, and how often all the steps may call each tool."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from plangate.catalog.core.facts import ToolFacts
from plangate.common.wording import counted
from plangate.plans.core.analysis.execution_counts import MAX_COUNT
from plangate.review.core.prose.arguments import Argument
from plangate.review.core.prose.phrases import Code, Phrase, and_list

_MAX_TOOLS_LISTED = 6


@dataclass(slots=True)
class StepDescription:
    """One node of a plan in words, for the numbered prose and for the review page."""

    number: int
    node: str  # its id
    label: str  # the title that the plan's author gave it
    when: list[Phrase]
    """The conditions under which it runs, of which one must hold."""
    legend: Phrase
    """Explains each variable in those conditions that is not a tool's result, such as a constant of the author's."""
    max_runs: int
    """The most times that it can run. For a call, the most calls, not counting retries."""
    next_steps: Phrase
    does: Phrase = field(default_factory=list)
    """Such as "call `shop.refund`, which makes a change"."""
    tool: ToolFacts | None = None
    summary: str = ""
    """What the catalog said that the tool does."""
    arguments: list[Argument] = field(default_factory=list)
    notes: list[Phrase] = field(default_factory=list)
    empty_defaults_note: Phrase = field(default_factory=list)
    """The entry of `notes` that lists the omitted arguments whose default is empty, such as `""` or `[]`."""
    if_outcome_unknown: Phrase = field(default_factory=list)
    """What the run does when nobody knows whether the call happened."""

    @property
    def has_effect(self) -> bool:
        return self.tool is not None and self.tool.has_effect


def how_often(max_runs: int) -> str:
    if max_runs >= MAX_COUNT:
        return "countless times"
    return {0: "never", 1: "at most once", 2: "at most twice"}.get(max_runs, f"up to {max_runs:,} times")


def most_calls(steps: Iterable[StepDescription]) -> dict[str, int]:
    """How often each tool with an effect may be called, the destructive ones first.

    Steps that exclude each other are all counted, so a run may make fewer calls.
    """
    most: dict[str, int] = defaultdict(int)
    for step in sorted(steps, key=lambda step: not (step.tool and step.tool.effect == "destructive")):
        if step.tool and step.has_effect:
            most[step.tool.name] += step.max_runs
    return dict(most)


def describe_call_counts(most: dict[str, int]) -> Phrase:
    """As in "`shop.refund` at most once and `mail.send` up to 20 times"."""
    calls: list[Phrase] = [[Code(tool), f" {how_often(count)}"] for tool, count in most.items()]
    if len(calls) > _MAX_TOOLS_LISTED:
        calls[_MAX_TOOLS_LISTED:] = [[counted(len(calls) - _MAX_TOOLS_LISTED, "more tool") + " with effects"]]
    return and_list(calls)
