"""Each node of a plan as a numbered step in words. The prose, the effects and a node's details all show these."""

from dataclasses import dataclass, field

from plangate.catalog.core.facts import ToolFacts
from plangate.common.jsontext import Json
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.analysis.execution_counts import COUNTLESS
from plangate.plans.core.nodes import Branch, Call, Entry, Join, Reason, Select, Transform
from plangate.review.core.arguments import Argument, arguments_of, default_argument, format_value, formula
from plangate.review.core.bounds import GuardStrength, bound
from plangate.review.core.defaults import Default, Defaults
from plangate.review.core.order import reading_order
from plangate.review.core.phrases import EFFECTS, Code, Phrase, counted, figure, joined, listed, names, written
from plangate.review.core.wording import Wording, claim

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
class Step:
    number: int
    node: str
    label: str
    when: list[Phrase]
    legend: Phrase
    """What the names in `when` stand for."""
    most: int
    """The most times that it can run. For a call, the most calls, not counting retries."""
    onward: Phrase
    does: Phrase = field(default_factory=list)
    tool: ToolFacts | None = None
    summary: str = ""
    """What the catalog said that the tool does."""
    arguments: list[Argument] = field(default_factory=list)
    notes: list[Phrase] = field(default_factory=list)
    doubt: Phrase = field(default_factory=list)
    """What happens when nobody knows whether a call happened."""

    @property
    def has_effect(self) -> bool:
        return self.tool is not None and self.tool.effect != "read"

    @property
    def unbounded(self) -> int:
        return self._held("none")

    @property
    def loosely_bounded(self) -> int:
        return self._held("loose")

    def _held(self, strength: GuardStrength) -> int:
        return sum(argument.bound is not None and argument.bound.strength == strength for argument in self.arguments)


def times(most: int) -> str:
    if most >= COUNTLESS:
        return "countless times"
    return {0: "never", 1: "at most once", 2: "at most twice"}.get(most, f"up to {most:,} times")


def steps_of(analysis: Analysis) -> dict[str, Step]:
    """For a plan with no blocking issue. No step comes before one that leads to it."""
    wording = Wording(analysis)
    numbers = {node: number for number, node in enumerate(reading_order(analysis.graph), 1)}
    steps, defaults = {}, Defaults(analysis)
    for node, number in numbers.items():
        label, onward = analysis.nodes[node].label, _onward(analysis.routes.targets[node], numbers)
        steps[node] = Step(
            number, node, label, wording.when(node), wording.legend(node), analysis.most_runs(node), onward
        )
        _describe(steps[node], analysis, defaults)
    return steps


def _onward(targets: dict[str, list[str]], numbers: dict[str, int]) -> Phrase:
    if "match" in targets or "no_match" in targets:
        targets = {"match": [], "no_match": []} | targets
    ways = []
    for handle in sorted(targets, key=lambda handle: (handle == "error", handle)):
        lead = [_HANDLES[handle]] if handle in _HANDLES else ["for ", written(handle.removeprefix("case:")), ","]
        places = listed([[str(number)] for number in sorted(numbers[target] for target in targets[handle])])
        ways.append([*lead, " step" + "s" * (len(places) > 1), " ", *places] if places else [*lead, " nothing more"])
    return joined(ways, "; ")


def _describe(step: Step, analysis: Analysis, defaults: Defaults) -> None:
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
            step.notes = [["the prompt is ", written(node.prompt)], ["it must answer ", *bound(node.output).words]]
            step.notes += _attempts(node)
        case Transform():
            known = analysis.value(step.node)
            if known.is_constant:
                step.does = ["take the value ", *format_value(known.values[0], node.value)]
            else:
                step.does = ["compute ", formula(node.value)]
        case Branch():
            step.does = ["check whether ", *claim(node.when)]
        case Select():
            step.does = ["choose by ", Code(node.by)]
        case Join():
            step.does = ["wait for ", *names(list(analysis.routes.arrivals[step.node]))]


def _field(schema: Json) -> Phrase:
    has_default = isinstance(schema, dict) and "default" in schema
    return [*bound(schema).words, *(["; by default ", written(schema["default"])] if has_default else [])]


def _describe_call(step: Step, call: Call, analysis: Analysis, defaults: list[Default]) -> None:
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
            [Code(d.place), " is ", written(d.value), "" if d.is_certain else " wherever it is left out"] for d in empty
        ]
        step.notes.append(["by the tool's default, ", *listed(each)])
    if loop := call.for_each:
        items = analysis.items(step.node)
        fixed = items.values[0] if items.is_constant else None
        if isinstance(fixed, list) and len(fixed) <= loop.max_items:
            step.most *= len(fixed)
            step.notes.append(["one call for each ", Code("item"), " of ", *format_value(fixed, loop.items)])
        else:
            step.most *= loop.max_items
            limit = f"; a list of more than {loop.max_items:,} fails before any call"
            step.notes.append(["one call for each ", Code("item"), " of ", formula(loop.items), limit])
        in_order = analysis.document.limits.max_parallel == 1
        step.notes.append(["the calls go one at a time, in order" if in_order else _IN_ANY_ORDER])
    step.notes += _attempts(call)
    if step.has_effect:
        step.doubt = [_IF_UNKNOWN[call.indeterminate_policy(tool.replay_safe)]]


def _attempts(node: Call | Reason) -> list[Phrase]:
    """A timeout is told where the author set one, since a tiny one turns "only if it fails" into "always"."""
    notes = []
    if "timeout" in node.model_fields_set:
        notes.append([f"the run waits at most {figure(node.timeout)} second{'s' * (node.timeout != 1)} for its answer"])
    if node.retries:
        notes.append([f"after a failure it is tried again, up to {counted(node.retries, 'more time')}"])
    return notes
