"""How a single call stands, in the words that its caller is told."""

from typing import Literal, NamedTuple, TypeAlias

from plangate.common.jsontext import Json, decode
from plangate.plans.core.records import Decision, Expired, Rejected, Unfroze
from plangate.runs.core.events import Error
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.payloads import Payload

Status: TypeAlias = Literal["done", "failed", "pending", "rejected", "unknown"]

_ASK_AGAIN = "Send the same call again to get its result. That does not make it twice."
_ONLY_IF_WANTED = "Do not send it again unchanged, unless a person asks you to."


class Standing(NamedTuple):
    status: Status
    message: str = ""
    """What has happened, and what to do."""
    result: Payload | None = None
    error: Error | None = None
    is_under_way: bool = False
    """Whether it goes on without a person."""
    layout: Json = None
    """How an MCP server laid out the result or the error, where that was recorded."""

    @property
    def is_final(self) -> bool:
        return self.status in ("done", "failed", "rejected")


AWAITING_APPROVAL = Standing("pending", f"The call has not been made yet: a person must approve it. {_ASK_AGAIN}")
AWAITING_CONFIRMATION = Standing("pending", f"The call has not been made yet: a person must confirm it. {_ASK_AGAIN}")
UNDER_WAY = Standing("pending", f"The call is approved, and under way. {_ASK_AGAIN}", is_under_way=True)
NOT_DELIVERED = Standing("pending", f"This request was cancelled, and the call was not. {_ASK_AGAIN}")
CHANGED_AND_RUN = Standing(
    "unknown",
    "The call's plan went back to being a draft, and has since run as an ordinary plan. Read there what it did.",
    error=Error("plan_changed", "Its plan has run at a later revision."),
)


def of_unapprovable(error: Error) -> Standing:
    """For a call that waits for review while its tool has changed, or its caller may no longer use that."""
    message = (
        "The call has not been made, and nobody can approve it now. Ask the operator to remove the cause, "
        "or an approver to reject the call, which ends it."
    )
    return Standing("pending", message, error=error)


def of_draft(decisions: list[Decision]) -> Standing:
    """For a call whose plan went back to `editable`. Whatever becomes of that draft is no longer this call."""
    match next(each for each in decisions if isinstance(each, Rejected | Unfroze | Expired)):
        case Rejected() as end:
            return _rejected(f"{end.by.name} rejected it", Error("rejected", end.comment))
        case Unfroze() as end:
            return _rejected("it is no longer up for review", Error("withdrawn", f"{end.by.name} withdrew it."))
        case Expired() as end:
            return _rejected("its approval expired", Error("approval_expired", f"It expired because {end.why}."))


def of_run(history: History) -> Standing:
    """For a call whose plan has started. The call's own frame decides, whatever the plan does after it."""
    frame = next((each for each in history.frames.values() if each.step.tool), None)
    if frame and frame.outcome == "completed":
        last = frame.attempts[-1]
        return Standing("done", result=frame.returned, layout=last.exchange if last.status == "ok" else None)
    stop = history.stop
    if frame and frame.was_invoked and frame.outcome == "unknown" and (stop or frame.is_settled):
        message = (
            "Nobody knows whether the call took effect, so do not try to get the same effect in another way. "
            "Once an admin has said what happened, the same call gives that answer."
        )
        cause = frame.attempts[-1].error
        return Standing("unknown", message, error=Error("outcome_unknown", cause.message if cause else message))
    if frame and frame.is_settled:
        return _settled_badly(frame)
    if history.is_over:
        # The run may have ended while the call waited for a retry.
        if frame and frame.outcome == "failed" and (cause := frame.attempts[-1].error) and not cause.sent_nothing:
            return of_failure(cause)
        error = Error(stop.kind, stop.message) if stop else Error("not_made", "The plan ended before its call.")
        return Standing("failed", f"The call's run ended without it being made. {_ONLY_IF_WANTED}", error=error)
    if stop:
        return Standing(
            "pending", f"The call's run has stopped, until a person resumes it: {stop.message} {_ASK_AGAIN}"
        )
    return AWAITING_CONFIRMATION if history.held else UNDER_WAY


def after_a_clone(stands: Standing) -> Standing:
    """For a call that is not done, while a clone of its plan may have had the same effect."""
    warning = "A clone of this call's plan has been started, and may have had its effect, so ask a person about that."
    return stands._replace(message=f"{warning} Apart from the clone: {stands.message}")


def of_failure(error: Error) -> Standing:
    return Standing("failed", "The call was made, and failed.", error=error)


def _settled_badly(frame: FrameRecord) -> Standing:
    assert frame.result
    error = Error(**decode(frame.result.raw)["error"])
    if error.code == "declined":
        return _rejected("it was not confirmed", error)
    if not frame.was_invoked or error.sent_nothing:
        return Standing("failed", "The call was not made.", error=error)
    return of_failure(error)._replace(layout=frame.attempts[-1].exchange)


def _rejected(why: str, error: Error) -> Standing:
    return Standing("rejected", f"The call was not made: {why}. {_ONLY_IF_WANTED}", error=error)
