"""Decides when a write that is *in doubt* may be retried, and when a person must say whether it happened.

A *write* is a tool call that changes something. It is in doubt once an attempt has ended with its effect unknown, even
if a later attempt fails. A `Frame` is one execution of a node, with all its attempts; its `answer` is what the person
said. A *late result* is one that an attempt returned after the run had stopped waiting for it.
"""

from collections.abc import Callable
from datetime import datetime

from plangate.runs.core.events import AnswerNeeded, Error, LateResult
from plangate.runs.core.frames import Frame
from plangate.runs.core.program import Step
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import LONGEST_RETRY_AFTER_SECONDS


def error_after_doubt(frame: Frame, error: Error) -> Error:
    """The `error` of a failed attempt, with a warning that an earlier attempt may have had its effect."""
    earlier = f"Attempt {frame.doubt.attempt} may have happened" if frame.doubt else "An earlier attempt returned late"
    return Error(error.code, f"{earlier}, and attempt {frame.attempt} failed: {error.message}")


def why_not_retry(frame: Frame, now: datetime, idempotency_hours: Callable[[Step], float]) -> Error | None:
    """Why a call must go to a person instead of being retried. None if nothing here forbids a retry.

    `idempotency_hours` gives the time for which a node's service remembers an idempotency key.
    """
    if not (frame.step.tool and frame.ended) or frame.answer or frame.needs_answer:
        return None
    if (seconds := frame.ended.retry_after) > LONGEST_RETRY_AFTER_SECONDS:
        return Error("retry_too_late", f"The service asks for a wait of {seconds:,.0f} s. {frame.ended.error.message}")
    if (
        frame.doubt
        and (now - frame.doubt.entered_at).total_seconds() >= (hours := idempotency_hours(frame.step)) * 3600
    ):
        age = f"Attempt {frame.doubt.attempt} was made more than {hours:g} h ago"
        return Error("key_expired", f"{age}. The service may have forgotten its key, so a retry could repeat it.")
    return None


def after_late_result(state: RunState, late: LateResult) -> AnswerNeeded | None:
    """The event that asks a person, if a write that counts as failed has since returned a result after all."""
    frame = state.stalled.get(late.frame)
    if not (frame and frame.ended and frame.step.has_effect and late.status == "ok"):
        return None
    if (frame.answer.verdict if frame.answer else frame.ended.status) != "failed":
        return None
    cause = Error("late_result", f"It was taken to have failed, and then attempt {late.attempt} returned a result.")
    return AnswerNeeded(frame.id, frame.step.id, cause)
