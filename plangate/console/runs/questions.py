"""'Did it happen?': what an admin needs in order to answer for a call."""

import json
from typing import NamedTuple

from django.http import QueryDict

from plangate.common.hidden import first_hidden
from plangate.common.jsontext import Json
from plangate.console.runs.values import Shown, shown
from plangate.review.core.phrases import written
from plangate.runs.core.history import Attempt, FrameRecord, History

_MOST_ASKED = 10


class Question(NamedTuple):
    frame: FrameRecord
    attempt: Attempt
    args: Shown | None
    late: list[tuple[Attempt, Shown | None]]
    returned_late: bool
    typed: QueryDict | dict[str, str]
    """What the form holds: what was sent and refused, or else what a late result suggests."""


class Questions(NamedTuple):
    asked: list[Question]
    more: int


def questions(history: History, sent: QueryDict) -> Questions:
    waiting = [history.frames[frame.id] for frame in history.indeterminate()]
    return Questions([_question(frame, sent) for frame in waiting[:_MOST_ASKED]], max(len(waiting) - _MOST_ASKED, 0))


def _question(frame: FrameRecord, sent: QueryDict) -> Question:
    attempt = frame.attempts[-1]
    late = [(each, shown(each.late_result)) for each in frame.attempts if each.late]
    returned = [result for each, result in late if result and each.late and each.late.status == "ok"]
    suggested = {"verdict": "happened"} if returned else {}
    if returned:
        spill = returned[-1].spill
        suggested["value"] = _typed(spill.handle.as_value() if spill else returned[-1].value)
    typed = sent if sent.get("frame") == str(frame.id) else suggested
    return Question(frame, attempt, shown(attempt.args), late, bool(returned), typed)


def _typed(value: Json) -> str:
    """A text box would hide or change some characters, so a value that has them is written with JSON's escapes."""
    text = written(value, indent=2)
    return json.dumps(value, indent=2) if first_hidden(text) else str(text)
