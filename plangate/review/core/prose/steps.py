"""Each node of a plan as a numbered step in words. The prose, the effects and a node's details all show these."""

from collections import defaultdict
from dataclasses import dataclass, field

from plangate.catalog.core.facts import ToolFacts
from plangate.common.jsontext import Json
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.analysis.execution_counts import MAX_COUNT
from plangate.plans.core.graph import reading_order
from plangate.plans.core.nodes import Branch, Call, Entry, Join, Reason, Select, Transform
from plangate.review.core.prose.arguments import Argument, arguments_of, as_written, default_argument, format_value
from plangate.review.core.prose.bounds import GuardStrength, describe_schema
from plangate.review.core.prose.conditions import Conditions, describe_condition
from plangate.review.core.prose.defaults import Default, Defaults
from plangate.review.core.prose.phrases import (
    EFFECTS,
    Code,
    Phrase,
    and_list,
    as_json,
    counted,
    format_number,
    join_phrases,
    name_list,
)

_IF_UNKNOWN = {
    "retry": "it is sent again, which the tool allows",
    "halt": "the run stops and a person checks",
    "skip": "the run goes on without knowing",
}
_EMPTY: tuple[Json, ...] = (None, "", [], {})
"""Defaults that share one line, since many tools have dozens of them."""
_IN_ANY_ORDER = "several calls may run at once, and they may end in any order"
_HANDLES = {"ok": "then", "match": "if yes,", "no_match": "if no,", "default": "otherwise", "error": "if it fails,"}


@dataclass(slots=True)
class StepDescription:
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


def describe_steps(analysis: Analysis) -> dict[str, StepDescription]:
    """For a plan with no blocking issue. No step comes before one that leads to it."""
    wording = Conditions(analysis)
    numbers = {node: number for number, node in enumerate(reading_order(analysis.graph), 1)}
    steps, defaults = {}, Defaults(analysis)
    for node, number in numbers.items():
        label, next_steps = analysis.nodes[node].label, describe_next_steps(analysis.routes.targets[node], numbers)
        steps[node] = StepDescription(
            number, node, label, wording.when(node), wording.legend(node), analysis.max_runs(node), next_steps
        )
        _describe(steps[node], analysis, defaults)
    return steps


def describe_next_steps(targets: dict[str, list[str]], numbers: dict[str, int]) -> Phrase:
    if "match" in targets or "no_match" in targets:
        targets = {"match": [], "no_match": []} | targets
    ways = []
    for handle in sorted(targets, key=lambda handle: (handle == "error", handle)):
        lead = [_HANDLES[handle]] if handle in _HANDLES else ["for ", as_json(handle.removeprefix("case:")), ","]
        places = and_list([[str(number)] for number in sorted(numbers[target] for target in targets[handle])])
        ways.append([*lead, " step" + "s" * (len(places) > 1), " ", *places] if places else [*lead, " nothing more"])
    return join_phrases(ways, "; ")


def _describe(step: StepDescription, analysis: Analysis, defaults: Defaults) -> None:
    match node := analysis.nodes[step.node]:
        case Entry():
            step.does = ["the run begins", ", with input from whoever starts it" if node.fields else ""]
            step.notes = [["input ", Code(name), ": ", *_field(schema)] for name, schema in node.fields.items()]
        case Call():
            _describe_call(step, node, analysis, defaults.of(step.node, node))
        case Reason():
            model = analysis.facts.model_for(node.model)
            assert model
            step.does = ["ask the model ", Code(model.model), " at ", Code(model.target), ", which has no tools"]
            step.arguments = arguments_of(node.args, analysis.arguments(step.node), {})
            step.notes = [
                ["the prompt is ", as_json(node.prompt)],
                ["it must answer ", *describe_schema(node.output).words],
            ]
            step.notes += _attempts(node)
        case Transform():
            known = analysis.value(step.node)
            if known.is_constant:
                step.does = ["take the value ", *format_value(known.values[0], node.value)]
            else:
                step.does = ["compute ", as_written(node.value)]
        case Branch():
            step.does = ["check whether ", *describe_condition(node.when)]
        case Select():
            step.does = ["choose by ", Code(node.by)]
        case Join():
            step.does = ["wait for ", *name_list(list(analysis.routes.arrivals[step.node]))]


def _field(schema: Json) -> Phrase:
    has_default = isinstance(schema, dict) and "default" in schema
    return [*describe_schema(schema).words, *(["; by default ", as_json(schema["default"])] if has_default else [])]


def _describe_call(step: StepDescription, call: Call, analysis: Analysis, defaults: list[Default]) -> None:
    tool = step.tool = analysis.facts.tools[call.tool]
    step.summary = analysis.facts.summaries.get(tool.name, "")
    origins = analysis.arguments(step.node)
    step.does = ["call ", Code(tool.name), f", which {EFFECTS[tool.effect]}"]
    # The frozen text sorts keys, so only `required` still has the tool's own order.
    places = {name: place for place, name in enumerate(tool.args_schema.get("required", []))}
    given = arguments_of(call.args, origins, call.guards)
    step.arguments = sorted(given, key=lambda argument: places.get(argument.name, len(places)))
    # What is left out, such as `force`, still decides what the call does.
    step.arguments += [default_argument(default) for default in defaults if default.value not in _EMPTY]
    if step.has_effect and (empty := [default for default in defaults if default.value in _EMPTY]):
        each: list[Phrase] = [
            [Code(d.place), " is ", as_json(d.value), "" if d.is_certain else " wherever it is left out"] for d in empty
        ]
        step.notes.append(["by the tool's default, ", *and_list(each)])
    if loop := call.for_each:
        items = analysis.items(step.node)
        fixed = items.values[0] if items.is_constant else None
        if isinstance(fixed, list) and len(fixed) <= loop.max_items:
            step.max_runs *= len(fixed)
            step.notes.append(["one call for each ", Code("item"), " of ", *format_value(fixed, loop.items)])
        else:
            step.max_runs *= loop.max_items
            limit = f"; a list of more than {loop.max_items:,} fails before any call"
            step.notes.append(["one call for each ", Code("item"), " of ", as_written(loop.items), limit])
        in_order = analysis.document.limits.max_parallel == 1
        step.notes.append(["the calls go one at a time, in order" if in_order else _IN_ANY_ORDER])
    step.notes += _attempts(call)
    if step.has_effect:
        step.if_unknown = [_IF_UNKNOWN[call.indeterminate_policy(tool.replay_safe)]]


def _attempts(node: Call | Reason) -> list[Phrase]:
    """A timeout is told where the author set one, since a tiny one turns "only if it fails" into "always"."""
    notes = []
    if "timeout" in node.model_fields_set:
        notes.append(
            [f"the run waits at most {format_number(node.timeout)} second{'s' * (node.timeout != 1)} for its answer"]
        )
    if node.retries:
        notes.append([f"after a failure it is tried again, up to {counted(node.retries, 'more time')}"])
    return notes


_MAX_TOOLS = 4


@dataclass(frozen=True, slots=True)
class ToolTotal:
    tool: ToolFacts
    steps: int
    max_runs: int
    """The sum over its steps. Steps that exclude each other are all counted, so a run may fall short of it."""
    unbounded: int
    weakly_bounded: int
    summary: str


class Effects:
    def __init__(self, steps: list[StepDescription]) -> None:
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
