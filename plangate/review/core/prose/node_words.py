"""Describes each kind of node in words, and says how it is drawn.

A *step* is a node's entry in the plan's numbered description. A *handle* is a way out of a node, such as `ok` or
`error`. A `Reason` node asks a model. A `Phrase` is a list of pieces of text, of which `Code` pieces quote the plan.
"""

import ast
from dataclasses import replace
from decimal import Decimal
from typing import Literal, NamedTuple, assert_never

from plangate.catalog.core.facts import Facts
from plangate.common.jsontext import Json
from plangate.common.wording import counted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.expressions.syntax import parse
from plangate.plans.core.nodes import (
    CASE,
    Branch,
    Call,
    Entry,
    ForEach,
    Join,
    Node,
    Poll,
    Reason,
    Select,
    Transform,
    Wait,
)
from plangate.review.core.prose.arguments import (
    argument_label,
    arguments_of,
    as_written,
    default_argument,
    format_value,
)
from plangate.review.core.prose.bounds import Bound, describe_schema
from plangate.review.core.prose.defaults import Default, Defaults
from plangate.review.core.prose.phrases import (
    EFFECTS,
    Code,
    Phrase,
    and_list,
    as_json,
    format_number,
    join_phrases,
    name_list,
)
from plangate.review.core.prose.steps import StepDescription

_IF_OUTCOME_UNKNOWN = {
    "retry": "it is sent again, which the tool allows",
    "halt": "the run stops and a person checks",
    "skip": "the run goes on without knowing",
    "fail": "it counts as a failure, so the steps for a failure may run and this call may have happened as well",
}
_EMPTY_DEFAULTS: tuple[Json, ...] = (None, "", [], {})
"""Argument defaults of these values are listed together on one line, since many tools have dozens."""
_IF_AN_ITEM_FAILS = {
    "stop": "if one call fails, no further one is begun and the step fails; calls that were made are not undone",
    "continue": "if one call fails, the others are still made and the step succeeds, with a list of those that failed",
}
_SHOWN_TO_A_PERSON = Bound(["a value that a person is shown first"], "tight")
"""The limit stated for an argument of a write that is computed during the run and has no guard (schema)."""
_TIME_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))
_COMPARISONS: dict[type[ast.cmpop], tuple[str, str]] = {  # the words if it is true, and if it is false
    ast.Eq: ("is", "is not"),
    ast.NotEq: ("is not", "is"),
    ast.Lt: ("is less than", "is at least"),
    ast.LtE: ("is at most", "is more than"),
    ast.Gt: ("is more than", "is at most"),
    ast.GtE: ("is at least", "is less than"),
    ast.In: ("is in", "is not in"),
    ast.NotIn: ("is not in", "is in"),
}
OR = " or "  # a phrase that has this part needs parentheses inside an "and"
_MAX_CONDITION_DEPTH = 3
_MAX_QUOTED = 200
"""An expression of more characters is shown once, at its own step, and later steps refer to that step by name."""


class HandleWords(NamedTuple):
    """The words for a handle: in the numbered description, and as the label of its edges in the graph."""

    in_prose: str
    on_edge: str


HANDLE_WORDS = {
    "ok": HandleWords("then", ""),
    "match": HandleWords("if yes,", "yes"),
    "no_match": HandleWords("if no,", "no"),
    "default": HandleWords("otherwise", "otherwise"),
    "error": HandleWords("if it fails,", "if it fails"),
}


class Appearance(NamedTuple):
    """How a node is drawn in the graph."""

    icon: str
    """The name of an icon in parts/icons.html. It is the node's CSS class too."""
    caption: str
    outline: Literal["box", "pill", "hexagon"] = "box"
    options: str = ""
    """Such as "asks first". Unlike the caption, this is never shortened."""


def appearance_of(node: Node | None, facts: Facts) -> Appearance:
    """How to draw the node. `node` is None for a draft's node that can't be parsed."""
    match node:
        case None:
            return Appearance("invalid", "not a valid node")
        case Entry():
            return Appearance("entry", "the run begins", "pill")
        case Call() if node.tool not in facts.tools:
            return Appearance("invalid", f"unknown tool: {node.tool}")
        case Call():
            return Appearance(facts.tools[node.tool].effect, node.tool, options=_options_caption(node))
        case Reason():
            return Appearance("reason", "asks a model", options="reuses" * node.reuse)
        case Transform():
            return Appearance("transform", "computes a value")
        case Branch():
            return Appearance("branch", f"if {node.when}", "hexagon")
        case Select():
            return Appearance("select", f"by {node.by}", "hexagon")
        case Join():
            return Appearance("join", "waits for all", "pill")
        case Wait() if node.until is not None:
            return Appearance("clock", f"until {node.until}", "pill")
        case Wait():
            return Appearance("clock", "waits" if node.seconds is None else f"waits {_duration(node.seconds)}", "pill")
        case _:
            assert_never(node)


def _options_caption(call: Call) -> str:
    options = {"asks first": call.confirm, "for each item": call.for_each, "polls": call.poll, "reuses": call.reuse}
    return ", ".join(words for words, is_set in options.items() if is_set)


def _duration(seconds: float) -> str:
    """Such as "1 hour and 30 minutes". Nothing is rounded."""
    parts, rest = [], Decimal(repr(seconds))
    for unit, size in _TIME_UNITS:
        count, rest = divmod(rest, size)
        if count:
            parts.append([counted(int(count), unit)])
    if rest or not parts:
        parts.append([f"{format_number(float(rest))} second{'s' * (rest != 1)}"])
    return "".join(and_list(parts))


def describe_node(step: StepDescription, analysis: Analysis, defaults: Defaults) -> None:
    """Fills in the parts of a step that depend on the kind of its node."""
    match node := analysis.nodes[step.node]:
        case Entry():
            step.does = ["the run begins", ", with input from whoever starts it" if node.fields else ""]
            step.notes = [_describe_input_field(name, schema) for name, schema in node.fields.items()]
        case Call():
            _describe_call(step, node, analysis, defaults.of(step.node, node))
        case Reason():
            model = analysis.facts.model_for(node.model)
            assert model
            step.does = ["ask the model ", Code(model.model), " at ", Code(model.target), ", which has no tools"]
            step.arguments = arguments_of(node.args, analysis.arguments(step.node), {})
            answer = ["it must answer ", *describe_schema(node.output).words]
            step.notes = [["the prompt is ", as_json(node.prompt)], answer, *_invocation_notes(node)]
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
        case Wait() if node.until is not None:
            step.does = ["wait until ", Code(node.time.isoformat(" ")), ", or go on at once if that time has passed"]
        case Wait():
            step.does = [f"wait {_duration(node.seconds or 0)}"]
        case _:
            assert_never(node)


def _describe_input_field(name: str, schema: Json) -> Phrase:
    default = ["; by default ", as_json(schema["default"])] if isinstance(schema, dict) and "default" in schema else []
    return ["input ", Code(name), ": ", *describe_schema(schema).words, *default]


def _describe_call(step: StepDescription, call: Call, analysis: Analysis, defaults: list[Default]) -> None:
    tool = step.tool = analysis.facts.tools[call.tool]
    step.summary = analysis.facts.summaries.get(tool.name, "")
    origins = analysis.arguments(step.node)
    step.does = ["call ", Code(tool.name), f", which {EFFECTS[tool.effect]}"]
    # Stored schemas have sorted keys, so only `required` still has the tool's own order.
    order = {name: index for index, name in enumerate(tool.args_schema.get("required", []))}
    given = arguments_of(call.args, origins, call.guards, analysis.args_schema(call.tool))
    unguarded = set(map(argument_label, analysis.unguarded(step.node)))
    given = [replace(each, bound=_SHOWN_TO_A_PERSON) if each.name in unguarded else each for each in given]
    step.arguments = sorted(given, key=lambda argument: order.get(argument.name, len(order)))
    # What is left out, such as `force`, still decides what the call does.
    step.arguments += [default_argument(default) for default in defaults if default.value not in _EMPTY_DEFAULTS]
    if step.has_effect and (empty := [default for default in defaults if default.value in _EMPTY_DEFAULTS]):
        caveats = {True: "", False: " wherever it is left out"}
        each: list[Phrase] = [[Code(one.path), " is ", as_json(one.value), caveats[one.is_certain]] for one in empty]
        step.empty_defaults_note = ["by the tool's default, ", *and_list(each)]
        step.notes.append(step.empty_defaults_note)
    if call.confirm:
        what = "all its calls, before the first is made" if call.for_each else "this call, before it is made"
        step.notes.append([f"a person must confirm the real arguments of {what}; if they decline, the step fails"])
    if call.for_each:
        _describe_for_each(step, call.for_each, analysis)
    if call.poll:
        step.notes.append(_describe_poll(call.poll, "each call" if call.for_each else "the call"))
    step.notes += _invocation_notes(call)
    if step.has_effect:
        step.if_outcome_unknown = [_IF_OUTCOME_UNKNOWN[call.indeterminate_policy(tool.replay_safe)]]


def _describe_for_each(step: StepDescription, loop: ForEach, analysis: Analysis) -> None:
    items = analysis.items(step.node)
    fixed = items.values[0] if items.is_constant else None
    if isinstance(fixed, list) and len(fixed) <= loop.max_items:
        step.max_runs *= len(fixed)
        step.notes.append(["one call for each ", Code("item"), " of ", *format_value(fixed, loop.items)])
    else:
        step.max_runs *= loop.max_items
        limit = f"; a list of more than {loop.max_items:,} fails before any call"
        step.notes.append(["one call for each ", Code("item"), " of ", as_written(loop.items), limit])
    at_once = min(filter(None, [loop.max_parallel, analysis.document.limits.max_parallel]))
    order = "go one at a time, in order" if at_once == 1 else f"run up to {at_once:,} at once, in any order"
    step.notes += [[f"the calls {order}"], [_IF_AN_ITEM_FAILS[loop.on_error]]]


def _describe_poll(poll: Poll, subject: str) -> Phrase:
    repeats = f"{subject} is made again every {_duration(poll.every)}, until "
    return [repeats, *describe_condition(poll.until), f"; it fails if that takes over {_duration(poll.max_seconds)}"]


def _invocation_notes(node: Call | Reason) -> list[Phrase]:
    """Notes on reuse, timeout and retries. The timeout matters because a tiny one can force the `error` edges."""
    notes = []
    if node.reuse:  # A plan's family is an original plan and all its clones.
        notes.append(["where the plan's family has completed the same call, its recorded result is used instead"])
    if "timeout" in node.model_fields_set:
        notes.append([f"the run waits at most {_duration(node.timeout)} for its answer"])
    if node.retries:
        notes.append([f"after a failure it is tried again, up to {counted(node.retries, 'more time')}"])
    return notes


def describe_choice(analysis: Analysis, name: str, handle: str) -> Phrase:
    """The condition under which the node `name` takes this handle, worded to follow "Only if"."""
    node = analysis.nodes[name]
    if handle == "error":
        return [Code(name), " fails", *(_other_failures(node) if isinstance(node, Call) else ())]
    match node:
        case Branch() if len(node.when) <= _MAX_QUOTED:
            return describe_condition(node.when, handle == "match")
        case Branch():
            return [Code(name), " says yes" if handle == "match" else " says no"]
        case Select():
            subject = [Code(node.by)] if len(node.by) <= _MAX_QUOTED else ["the choice of ", Code(name)]
            if handle != "default":
                case = _case_label(handle) if len(handle) <= _MAX_QUOTED else "one of its cases, with a long label"
                return [*subject, " is ", case]
            cases = [case for case in analysis.routes.targets[name] if case.startswith(CASE)]
            if 0 < len("".join(cases)) <= _MAX_QUOTED:
                return [*subject, " is not ", *and_list([[_case_label(case)] for case in sorted(cases)], "nor")]
            return [*subject, " is none of the cases of ", Code(name)]
        case Call(for_each=ForEach(on_error="continue")):
            return [Code(name), " has tried every item"]
        case Call() if node.on_indeterminate == "skip":
            return [Code(name), " succeeds or is skipped"]
        case Entry() | Call() | Reason() | Transform() | Join() | Wait():
            return [Code(name), " succeeds"]
        case _:
            assert_never(node)


def _other_failures(call: Call) -> Phrase:
    """What else takes a call's `error` edges, although a reader might not think of it as failing."""
    goes_on = call.for_each is not None and call.for_each.on_error == "continue"
    in_doubt = call.on_indeterminate == "fail" and not goes_on
    return [" or is declined" * call.confirm, " or nobody knows whether it happened" * in_doubt]


def describe_next_steps(targets: dict[str, list[str]], numbers: dict[str, int]) -> Phrase:
    """Says which steps follow each handle, as in "if yes, step 3; if no, nothing more"."""
    if "match" in targets or "no_match" in targets:
        targets = {"match": [], "no_match": []} | targets
    parts = []
    for handle in sorted(targets, key=lambda handle: (handle == "error", handle)):
        lead = ["for ", _case_label(handle), ","] if handle.startswith(CASE) else [HANDLE_WORDS[handle].in_prose]
        steps = and_list([[str(number)] for number in sorted(numbers[target] for target in targets[handle])])
        parts.append([*lead, " step" + "s" * (len(steps) > 1), " ", *steps] if steps else [*lead, " nothing more"])
    return join_phrases(parts, "; ")


def _case_label(handle: str) -> Code:
    return as_json(handle.removeprefix(CASE))


def describe_condition(condition: str, holds: bool = True) -> Phrase:
    """Says in words when the condition is true, or when it is false if not `holds`.

    Comparisons, `and`, `or` and `not` are put into words. The rest stays as its author wrote it.
    """
    return _describe_clause(condition.strip(), parse(condition), holds, 0)


def _describe_clause(source: str, tree: ast.expr, holds: bool, depth: int) -> Phrase:
    def code(part: ast.expr) -> Code:
        return Code(ast.get_source_segment(source, part))

    match tree:
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            return [code(left), f" {_COMPARISONS[type(operator)][not holds]} ", code(right)]
        case ast.UnaryOp(op=ast.Not(), operand=operand) if depth < _MAX_CONDITION_DEPTH:
            return _describe_clause(source, operand, not holds, depth + 1)
        case ast.BoolOp(op=operator, values=values) if depth < _MAX_CONDITION_DEPTH and len(values) <= 8:
            parts = [_describe_clause(source, value, holds, depth + 1) for value in values]
            every = isinstance(operator, ast.And) == holds
            words = join_phrases(parts, " and " if every else OR)
            return ["(", *words, ")"] if depth else words
    return [code(tree), " is true" if holds else " is false"]
