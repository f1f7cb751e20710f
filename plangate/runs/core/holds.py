"""Decides whether a call is made at once, replaced by a recorded result, or first held for a person to confirm.

A frame is one execution of a node: it *parks* to wait, and *settles* with its final value. A call's *precedent* says
whether a plan of the same *family* (an original and its clones) has already made it. A *hold* (`frame.hold`) is a wait
for a person. The *preview* is the dry run whose calls the approver read. A `for_each` node calls its tool for each item
of a *list*: the list has one frame, and each item has another, whose `loop` points to the list.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, TypeAlias

from plangate.common.jsontext import Json, decode
from plangate.plans.core.preview import Preview
from plangate.runs.core.evaluation import Arguments, Evaluator, NodeFailed
from plangate.runs.core.events import CallRef, HoldReason
from plangate.runs.core.execution import Action, Invoke, InvokeEach
from plangate.runs.core.family_calls import Family, Precedent
from plangate.runs.core.frames import Frame
from plangate.runs.core.matching import signature
from plangate.runs.core.payloads import Payload
from plangate.runs.core.preview.shown import Shown


class Safeguards(NamedTuple):
    """What a run's calls are checked against, besides its plan."""

    family: Family | None = None
    """The calls that the other plans of its family have made."""
    tools_to_confirm: frozenset[str] = frozenset()
    """The tools whose every call must be confirmed by a person, according to the operator's policy."""
    time_to_answer: timedelta = timedelta(days=7)  # how long a hold lasts before its calls count as declined
    preview: Preview | None = None
    """The calls that the approver was shown. Any other call that needs approval is held."""


@dataclass(slots=True)
class Reuse:
    """The frame settles with a recorded result, and nothing is invoked."""

    result: Payload
    source: CallRef  # the family's call that returned it


@dataclass(slots=True)
class AnswerAsPreviewed:
    """The frame settles with the answer that its model gave in the preview, which the approver has read."""

    arguments: Arguments
    answer: Json


@dataclass(slots=True)
class AskPerson:
    """The frame parks until a person has answered."""

    why: dict[HoldReason, list[int]]
    """Each reason to ask, with the indexes of the `calls` that it applies to."""
    calls: list[Arguments]
    for_each_length: int | None  # how many items, reused ones included; None for a single call


EffectiveAction: TypeAlias = Action | Reuse | AnswerAsPreviewed | AskPerson
"""What a frame does once the safeguards are applied."""


class Holds:
    """Applies the safeguards to one run."""

    def __init__(self, safeguards: Safeguards, evaluator: Evaluator) -> None:
        self.safeguards, self._evaluator, self._state = safeguards, evaluator, evaluator.state
        self._previewed_calls = Shown(safeguards.preview, self._state.program)
        self._item_precedents: dict[int, dict[int, Precedent]] = {}
        """By a list's frame id and an item's index: how that item compares with the family's calls."""

    def action_for(self, frame: Frame, action: Action) -> EffectiveAction:
        """The node's `action`, or what the safeguards put in its place. Only a first attempt is ever changed."""
        if frame.attempt or not (isinstance(action, Invoke | InvokeEach) and self._applies_to(frame)):
            return action
        if frame.loop:  # An item is never held by itself: any hold was on its whole list.
            precedent = self._precedent_of_item(frame)
        else:
            calls = [action.arguments] if isinstance(action, Invoke) else list(self._evaluator.item_arguments(frame))
            precedents = self._precedents(frame, calls)
            if not frame.hold and (ask := self._question(frame, calls, precedents)):
                return ask
            if isinstance(action, InvokeEach):
                if frame.step.reuse:
                    self._ensure_confirmed(frame, calls, precedents)
                self._item_precedents[frame.id] = dict(enumerate(precedents))
                return action
            (precedent,) = precedents
        assert isinstance(action, Invoke)
        match precedent:
            case Precedent("reused", earlier) if earlier and (result := earlier.frame.returned):
                return Reuse(result, earlier.ref)
            case Precedent("acknowledged", earlier) if earlier:
                return Invoke(action.arguments, earlier.ref)
        if frame.step.model and (lookup := self._previewed_calls.answer(frame.step, decode(action.arguments.json))):
            return AnswerAsPreviewed(action.arguments, lookup.value)
        return action

    def forget_list(self, frame: Frame) -> None:
        """Frees what was cached for the items of this frame's list."""
        self._item_precedents.pop(frame.id, None)

    def _applies_to(self, frame: Frame) -> bool:
        """Whether the safeguards can change anything for this frame. For nearly all frames of all runs they can't."""
        return bool(self.safeguards.family) or self._must_confirm(frame) or self._previewed_calls.applies_to(frame.step)

    def _must_confirm(self, frame: Frame) -> bool:
        step = frame.step
        return step.confirm or bool(step.tool and step.tool.name in self.safeguards.tools_to_confirm)

    def _question(self, frame: Frame, calls: list[Arguments], precedents: list[Precedent]) -> AskPerson | None:
        """The question for a person, if there is any reason for one. It is about the calls that are not reused."""
        held = [(call, each.kind) for call, each in zip(calls, precedents, strict=True) if each.kind != "reused"]
        changed, with_unbounded_arguments = self._previewed_calls.needing_a_person(
            frame, (decode(call.json) for call, _ in held), self._state.results
        )
        reasons: dict[HoldReason, list[int]] = {
            "repeat": [position for position, (_, kind) in enumerate(held) if kind == "repeat"],
            "changed": changed,
            "confirm": list(range(len(held))) if self._must_confirm(frame) else with_unbounded_arguments,
        }
        why = {reason: positions for reason, positions in reasons.items() if positions}
        return AskPerson(why, [call for call, _ in held], len(calls) if frame.is_list else None) if why else None

    def _ensure_confirmed(self, frame: Frame, calls: list[Arguments], precedents: list[Precedent]) -> None:
        """Fails a list if it must now make a call that its hold did not cover. A frame is never held twice."""
        if not frame.hold:
            return
        held = self._state.values.read(frame.hold.calls).load(self._evaluator.artifact_store)
        made = (decode(call.json) for call, each in zip(calls, precedents, strict=True) if each.kind != "reused")
        if Counter(signature("", args) for args in made) - Counter(signature("", args) for args in held):
            message = "While it waited, another step took a result that it was to reuse. Nobody confirmed that call."
            raise NodeFailed("declined", message, len(calls))

    def _precedents(self, frame: Frame, calls: list[Arguments]) -> list[Precedent]:
        if not self.safeguards.family:
            return [Precedent()] * len(calls)
        decoded: list[Json] = [decode(call.json) for call in calls]
        return self.safeguards.family.compare(frame.step, decoded, self._state.reused, self._state.repeated)

    def _precedent_of_item(self, frame: Frame) -> Precedent:
        assert frame.loop
        assert frame.item is not None
        list_frame = frame.loop.frame
        if list_frame.id not in self._item_precedents:  # The list was begun by an earlier worker.
            rest = list(self._evaluator.item_arguments(list_frame, frame.item))
            self._item_precedents[list_frame.id] = dict(enumerate(self._precedents(list_frame, rest), frame.item))
        return self._item_precedents[list_frame.id][frame.item]
