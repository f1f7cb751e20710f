"""A plan as numbered prose. The review page and the API show the same lines.

A *step* is one node's numbered entry. A `Phrase` is a list of pieces of text, of which `Code` pieces quote the plan. A
*blocking issue* is an error in a draft that keeps it from being *frozen*, which locks its content for review.
"""

from collections.abc import Iterable

from plangate.common.wording import counted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.graph import reading_order
from plangate.review.core.prose.conditions import Conditions
from plangate.review.core.prose.defaults import Defaults
from plangate.review.core.prose.node_words import describe_next_steps, describe_node
from plangate.review.core.prose.phrases import Code, Phrase, as_json, join_phrases, sentence, to_text
from plangate.review.core.prose.steps import StepDescription, describe_call_counts, how_often


def describe_steps(analysis: Analysis) -> dict[str, StepDescription]:
    """Describes each node of a plan that has no blocking issue. No step comes before one that leads to it."""
    conditions, defaults = Conditions(analysis), Defaults(analysis)
    numbers = {node: number for number, node in enumerate(reading_order(analysis.graph), 1)}
    steps = {}
    for node, number in numbers.items():
        steps[node] = StepDescription(
            number=number,
            node=node,
            label=analysis.nodes[node].label,
            when=conditions.when(node),
            legend=conditions.legend(node),
            max_runs=analysis.max_runs(node),
            next_steps=describe_next_steps(analysis.routes.targets[node], numbers),
        )
        describe_node(steps[node], analysis, defaults)
    return steps


def introduction(frozen: Frozen, calls: dict[str, int] | None) -> list[Phrase]:
    """The lines before the steps. `calls` bounds the calls of each tool with an effect, or is None if unknown."""
    document = frozen.document
    claims = {"title": document.title, "goal": document.goal}
    lines = [[f"The author's {what}: ", as_json(words)] for what, words in claims.items() if words]
    if calls is None:
        return [*lines, ["This draft has blocking issues. What it would do can be worked out once they are fixed."]]
    limits = document.limits
    size = f"A run takes at most {counted(limits.max_steps, 'step')}, {limits.max_parallel:,} at a time."
    if any(node.get("for_each") for node in document.nodes.values()):
        size += " All the calls for one list count as one step."
    stop = "A step that fails stops the run, unless it says where to go if it fails."
    changes = ["It can call ", *describe_call_counts(calls), "."] if calls else ["It changes nothing."]
    return [*lines, changes, [size, " ", stop]]


def step_lines(step: StepDescription) -> list[Phrase]:
    """The lines of one step. The first says what it does, and the others are indented under it."""
    frequency = f", {how_often(step.max_runs)}" if step.has_effect or step.max_runs != 1 else ""
    lines = [[Code(step.node), ": ", *step.does, frequency, "."]]
    if step.summary and step.has_effect:
        lines.append(["The tool's description: ", as_json(step.summary)])
    if step.label:
        lines.append(["The author's label: ", as_json(step.label)])
    if step.tool and step.has_effect:
        lines += map(sentence, filter(None, [join_phrases(step.when, "; "), step.legend]))
        lines.append(["It goes to ", Code(step.tool.target), "."])
    lines += [["With ", *argument.line, "."] for argument in step.arguments]
    lines += map(sentence, step.notes)
    if step.if_outcome_unknown:
        lines.append(["If nobody knows whether it happened, ", *step.if_outcome_unknown, "."])
    if step.next_steps:
        lines.append(sentence(step.next_steps))
    return lines


def as_text(paragraphs: Iterable[list[Phrase]], steps: Iterable[StepDescription]) -> str:
    numbered = (f"{step.number}. " + "\n   ".join(map(to_text, step_lines(step))) for step in steps)
    blocks = ["\n".join(map(to_text, lines)) for lines in paragraphs] + ["\n".join(numbered)]
    return "\n\n".join(filter(None, blocks)) + "\n"
