"""Makes a table row for each call in a plan's preview (dry run): its arguments, their sources, and its condition.

An argument or a `for_each` list is *later* if only the run will know it, and a `Cause` says why. A *look-up* is a read
that the preview really made. A *step* is a node of the plan, and a `Phrase` is a list of text fragments.
"""

import re
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from plangate.common.jsontext import JsonObject
from plangate.plans.core.amounts import UNBOUNDED
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis
from plangate.plans.core.bounds import CallBounds
from plangate.plans.core.nodes import Call, Reason, Wait
from plangate.plans.core.preview import Cause, CauseKind, Condition, Preview, ShownCall
from plangate.review.core.calls.rows import CallRow, LaterValue, Tone
from plangate.review.core.calls.source_records import SourceRecords
from plangate.review.core.prose.arguments import Argument, argument_label, as_written
from plangate.review.core.prose.bounds import Bound
from plangate.review.core.prose.node_words import OR, describe_choice
from plangate.review.core.prose.phrases import Code, Phrase, capitalized, join_phrases, sentence, to_text
from plangate.review.core.prose.steps import StepDescription

_WHY_LATER: dict[CauseKind, tuple[str, str]] = {
    "input": ("the input of whoever starts the run", ""),
    "gated": ("", ", which is not asked before approval"),  # a read that itself needs approval
    "effect": ("what ", " answers"),  # a call that changes something
    "after_effect": ("", ", which is asked only after a change is made"),
    "polled": ("", ", which is asked again until its answer fits"),
    "confirmed": ("", ", which is asked only once a person confirms it"),
    "alternatives": ("the way that the run takes", ""),  # the value differs between branches
    "limit": ("a part of the plan that was too large to look up", ""),
    "not_looked_up": ("", ", which has not been looked up"),
}
"""Why an argument is known only during the run: the words before and after a tool's name. With none after, the first
part is the whole phrase."""
_BARE_REFERENCE = re.compile(r"[\w.]+")  # an expression that is only a name, such as `order.id`
_MAX_CAUSES = 3  # how many causes one phrase names
_MAX_WAITS = 3  # how many earlier wait nodes a row mentions


class _NodeFacts(NamedTuple):
    """What all the calls of one node have in common."""

    arguments: dict[str, Argument]  # those that the plan gives, by name
    computed_names: list[str]  # of the arguments that are not constants
    unguarded: set[str]
    """The arguments that are decided during the run, with no schema to limit them. The run shows these to a person."""
    defaults: tuple[Argument, ...]  # the arguments that the tool fills in
    notes: tuple[str, ...]  # sentences to show beside each call
    may_leak_data: bool  # whether the node only reads, but sends its service another call's result or error
    bounds: CallBounds | None  # the longest list, and the largest amount (such as money) of a call; None for a model


class PreviewRows:
    """Makes the row of each call of one preview. What the calls of a node share is worked out once."""

    def __init__(self, preview: Preview, analysis: Analysis, steps: dict[str, StepDescription]) -> None:
        self._analysis, self._steps = analysis, steps
        # Finds the looked-up data that a call's arguments came from.
        self._records = SourceRecords(preview.lookups, analysis.facts.models.keys() - analysis.facts.tools.keys())
        self._wait_nodes = analysis.routes.mask(name for name in steps if isinstance(analysis.nodes[name], Wait))
        self._choice = cache(partial(describe_choice, analysis))
        self._node_facts = cache(self._node_facts_of)
        self._condition, self._later_values = cache(self._condition_of), cache(self._later_values_of)

    def row(self, call: ShownCall) -> CallRow:
        node, facts = self._analysis.nodes[call.node], self._node_facts(call.node)
        notes, times = facts.notes, call.times
        if call.list_later and facts.bounds:
            times *= facts.bounds.most_items
            notes = (to_text(sentence(["its list comes from ", *self._describe_causes(call.list_later)])), *notes)
        return CallRow(
            call.tool,
            _with_prompt(node.prompt, call.args) if isinstance(node, Reason) else call.args,
            call.node,
            notes=notes,
            records=self._records.records_for(call, facts.computed_names) if call.sources else (),
            defaults=facts.defaults,
            later=self._later_values(call.node, tuple(call.later.items())),
            when=self._condition(call.node, call.conditions, call.certain, call.on_failure),
            may_leak_data=facts.may_leak_data,
            max_calls=times,
            is_certain=call.certain and not call.list_later,
            max_amount=facts.bounds.amount(call.args, call.later) if call.later and facts.bounds else UNBOUNDED,
        )

    def _node_facts_of(self, name: str) -> _NodeFacts:
        node, step = self._analysis.nodes[name], self._steps[name]
        given = {each.name: each for each in step.arguments if not each.default}
        kinds = {each.kind for argument in given.values() for each in argument.origin.dependencies}
        return _NodeFacts(
            given,
            [name for name, each in given.items() if each.origin.dependencies],
            set(self._analysis.unguarded(name)),
            tuple(each for each in step.arguments if each.default),
            tuple(to_text(sentence(note)) for note in self._notes(step)),
            not step.has_effect and bool(kinds & {"call", "reason", "error"}),
            CallBounds(self._analysis, node, step.tool) if isinstance(node, Call) and step.tool else None,
        )

    def _notes(self, step: StepDescription) -> list[Phrase]:
        """What a reader must know about the step to judge its call, such as a wait before it."""
        node, routes = self._analysis.nodes[step.node], self._analysis.routes
        waits = list(islice(routes.upstream_among(self._wait_nodes, step.node), _MAX_WAITS))
        notes: list[Phrase] = []
        for wait in reversed(waits):
            verb = "will " if routes.always_precedes(wait, step.node) else "may "
            notes.append(["before this, the run ", verb, *self._steps[wait].does])
        if isinstance(node, Reason) and (model := self._analysis.facts.model_for(node.model)):
            notes.append(["it goes to ", Code(model.target)])
        if isinstance(node, Call) and node.confirm:
            notes.append(["a person is asked again, just before it is made"])
        if isinstance(node, Call) and node.on_indeterminate == "fail" and step.if_outcome_unknown:
            notes.append(["if nobody knows whether it happened, ", *step.if_outcome_unknown])
        return [*notes, step.empty_defaults_note] if step.empty_defaults_note else notes

    def _condition_of(
        self, node: str, conditions: tuple[Condition, ...], certain: bool, on_failure: bool
    ) -> tuple[str, ...]:
        """The fragments of a call's "Only if …" phrase. Empty if it is always made."""
        if certain:
            return ()
        if not conditions:
            words = "Only if an earlier step fails" if on_failure else "Only on some of the ways that the run may take"
            return (words,)
        parts = [self._choice(each.node, each.handle) for each in conditions]
        parts = [["(", *part, ")"] if OR in part and conditions[1:] else part for part in parts]
        is_choice = any(each.handle != "error" for each in conditions)
        legend = self._steps[node].legend if is_choice else []
        return ("Only if ", *join_phrases(parts, ", and "), *(["; ", *legend] if legend else []))

    def _later_values_of(self, node: str, later: tuple[tuple[str, tuple[Cause, ...]], ...]) -> tuple[LaterValue, ...]:
        return tuple(self._later_value(node, name, causes) for name, causes in later)

    def _later_value(self, node: str, name: str, causes: tuple[Cause, ...]) -> LaterValue:
        label = argument_label(name)
        argument, why = self._node_facts(node).arguments.get(label), ("From ", *self._describe_causes(causes))
        # Show the plan's fixed text around the unknown part, such as the host in an address.
        if argument and not _BARE_REFERENCE.fullmatch(written := as_written(argument.template)):
            why = (*why, ", as ", written)
        words, tone = self._bound_words(node, name, argument.bound if argument else None)
        return LaterValue(label, tuple(words), tone, why, name == ALL_ARGUMENTS)

    def _bound_words(self, node: str, name: str, bound: Bound | None) -> tuple[Phrase, Tone]:
        """Says what limits an argument that is not known yet, and how alarming that is."""
        call = self._analysis.nodes[node]
        if (isinstance(call, Call) and call.confirm) or name in self._node_facts(node).unguarded:
            return ["A person is shown the real value, and asked first"], "info"
        if bound and bound.strength != "none":
            return capitalized(bound.words), "info" if bound.strength == "tight" else "warn"
        anything = [*capitalized(bound.words if bound else ["anything"]), ": the plan sets no bound"]
        return anything, "bad" if self._steps[node].has_effect else "warn"

    def _describe_causes(self, causes: tuple[Cause, ...]) -> Phrase:
        # One cause of each kind comes first, so that many causes of one kind can't hide another, such as the input.
        firsts = {cause.kind: cause for cause in reversed(causes)}
        distinct = dict.fromkeys(self._describe_cause(cause) for cause in (*reversed(firsts.values()), *causes))
        each = [list(words) for words in distinct]
        return join_phrases([*each[:_MAX_CAUSES], ["more"]] if each[_MAX_CAUSES:] else each, ", and from ")

    def _describe_cause(self, cause: Cause) -> tuple[str, ...]:
        before, after = _WHY_LATER[cause.kind]
        if not after:
            return (before,)
        node = self._analysis.nodes[cause.node]
        return (before, Code(node.tool), after) if isinstance(node, Call) else (before, "a model", after)


def _with_prompt(prompt: str, args: JsonObject) -> JsonObject:
    """Puts a model's prompt before its arguments, under an unused key, so that no argument can pose as the prompt."""
    name = "its prompt"
    while name in args:
        name += " (the real one)"
    return {name: prompt} | args
