"""The "Did it happen?" forms, in which an admin answers for a call whose outcome is unknown."""

import json
from typing import NamedTuple

from django.http import QueryDict

from plangate.common.hidden import first_hidden
from plangate.common.jsontext import Json, decode
from plangate.console.runs.display import DisplayValue, display_value
from plangate.review.core.prose.phrases import as_json
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import Attempt, FrameRecord, History
from plangate.runs.core.program import Step

_MOST_ASKED = 10


class Question(NamedTuple):
    frame: FrameRecord
    attempt: Attempt
    args: DisplayValue | None
    why: str
    """Why it is put to a person, where its attempts do not show that."""
    late: list[tuple[Attempt, DisplayValue | None]]
    returned_late: bool
    answers: int
    """How many answers the call has had. The form sends this, so that it replaces none that was not seen."""
    readers: list[str]
    """The later steps that read the call's result."""
    keys_read: list[str]
    typed: QueryDict | dict[str, str]
    """What the form holds: what was sent and refused, or else what a late result suggests."""

    @property
    def key(self) -> str:
        return f"{self.frame.id}-{self.attempt.number}"

    @property
    def answered_value(self) -> Json:
        return decode(self.attempt.answer.value) if self.attempt.answer else None


class Questions(NamedTuple):
    asked: list[Question]
    more: list[Frame]
    """The calls past the first few, which get a link instead of a form."""
    unsent: list[tuple[str, str]]
    """What was typed for a call that is no longer asked about."""


def questions(history: History, sent: QueryDict, chosen: int) -> Questions:
    """The frame that is `chosen`, the calls that wait for an answer, and those whose answer can still be changed."""
    waiting = sorted(history.indeterminate() + history.answered(), key=lambda frame: (frame.id != chosen, frame.id))
    asked = [_question(history, frame, sent) for frame in waiting[:_MOST_ASKED]]
    is_shown = any(question.typed is sent for question in asked)
    labels = {} if is_shown else {"value": "Its result", "reason": "How you know"}
    unsent = [(label, sent.get(name, "")) for name, label in labels.items() if sent.get(name)]
    return Questions(asked, waiting[_MOST_ASKED:], unsent)


def _question(history: History, open_frame: Frame, sent: QueryDict) -> Question:
    frame = history.frames[open_frame.id]
    attempt = frame.attempts[-1]
    late = [(each, display_value(each.late_result)) for each in frame.attempts if each.late_status]
    returned = [result for each, result in late if result and each.late_status == "ok"]
    suggested = {"verdict": "happened"} if returned else {}
    if returned:
        spill = returned[-1].spill
        suggested["value"] = _as_form_text(spill.handle.as_value() if spill else returned[-1].value)
    is_sent = (sent.get("frame"), sent.get("attempt")) == (str(frame.id), str(attempt.number))
    readers = [step for step in history.program.steps.values() if frame.step.id in step.reads]
    keys = _keys_read(frame.step.id, readers) if frame.item is None else []
    return Question(
        frame,
        attempt,
        display_value(attempt.args),
        open_frame.question.message if open_frame.question else "",
        late,
        bool(returned),
        open_frame.answers,
        [step.id for step in readers],
        keys,
        sent if is_sent else suggested,
    )


def _keys_read(node: str, readers: list[Step]) -> list[str]:
    values = (value for step in readers for value in (step.formula, step.items) if value)
    paths = {path for value in values for _, expression in value.expressions for path in expression.paths}
    return sorted(key for name, key in paths if name == node and key)


def _as_form_text(value: Json) -> str:
    """The value as JSON for a text box, with escapes if it has characters that the box would hide or change."""
    text = as_json(value, indent=2)
    return json.dumps(value, indent=2) if first_hidden(text) else str(text)
