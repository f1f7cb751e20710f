"""The page on which a person confirms or declines the calls that a run holds."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from plangate.common.errors import Refusal
from plangate.console.plans.status import Badge
from plangate.console.runs.badges import frame_badge
from plangate.console.runs.display import DisplayValue, display_value, sentence_for
from plangate.console.runs.overview import run_context
from plangate.console.runs.reasons import reasons_of
from plangate.console.runs.tables import error_of
from plangate.console.submissions import Done, page_with_forms
from plangate.console.views import Request
from plangate.plans.models import Plan
from plangate.review import confirmations
from plangate.review.core.calls.rows import CallRow, Mark
from plangate.review.core.calls.tables import CallTable
from plangate.review.held import held_calls
from plangate.runs import selectors
from plangate.runs.core.events import Confirmation
from plangate.runs.core.frames import Hold
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.family import family_of

_MOST_RESULTS = 12


def _show(request: Request, plan_id: str, frame_id: int) -> HttpResponse:
    run = selectors.readable_run(request.user, plan_id)
    family = family_of(run.plan)  # It reads other histories, so not while this one is locked.
    with selectors.history_of(run) as history:
        frame = history.frames.get(frame_id)
        if not (frame and (hold := frame.hold)):
            fix = "Open the run to see what it waits for."
            raise Refusal("not_found", "No call with this number has waited for a person.", fix)
        calls = held_calls(history, hold) or []
        marks = _marks(hold)
        rows = [CallRow(frame.step.callee, args, mark=marks.get(place)) for place, args in enumerate(calls)]
        results = _results_before(history, frame)
        context = run_context(request, run) | {
            "frame": frame,
            "hold": hold,
            "table": CallTable(rows, history.program.frozen.facts) if rows else None,
            "reasons": reasons_of(request.user, run.plan, history, frame, rows, family),
            "results": [_result(history, each) for each in results[:_MOST_RESULTS]],
            "more_results": len(results[_MOST_RESULTS:]),
            "has_stopped": history.outcome != "running",
            "is_over": history.is_over,
            "has_lapsed": hold.until <= timezone.now(),
        }
        context |= _decision_context(request, run.plan, history, frame_id) if not context["has_lapsed"] else {}
        comment = request.typed.get("comment")
        context["unsent"] = [("Comment", comment)] if comment and not context.get("may_decline") else []
        return render(request, "runs/confirm.html", context)


def _marks(hold: Hold) -> dict[int, Mark]:
    """By their positions, the held calls that have a reason of their own."""
    changed, repeats = set(hold.why.get("changed", ())), set(hold.why.get("repeat", ()))
    return (
        dict.fromkeys(changed, Mark("Not as shown", "warn"))
        | dict.fromkeys(repeats, Mark("Repeat", "bad"))
        | dict.fromkeys(changed & repeats, Mark("Repeat, and not as shown", "bad"))
    )


def _decision_context(request: Request, plan: Plan, history: History, frame_id: int) -> dict[str, Any]:
    if history.outcome != "running" or frame_id not in history.held:
        return {}
    reader, votes = request.user, confirmations.votes_on(plan, history, history.held[frame_id])
    refusal = confirmations.why_not_confirm(reader, plan, votes)
    may_decline = not confirmations.why_not_decline(reader, plan, votes)
    return {
        "votes": votes,
        "confirm_refusal": refusal,
        "may_confirm": not refusal and votes.awaits(reader),
        "may_decline": may_decline,
        "carries": "decision-form" if may_decline else "",
    }


class Result(NamedTuple):
    """What an earlier step gave."""

    frame: FrameRecord
    badge: Badge
    sentence: str | None
    value: DisplayValue | None
    error: str
    items: list[tuple[Badge, int]]
    """For a list: how many of its items ended in each way."""


def _results_before(history: History, held: FrameRecord) -> list[FrameRecord]:
    """The input and the calls that have ended. Those that the held call reads come first, and then the latest."""
    ended = [
        frame
        for frame in reversed(history.frames.values())
        if frame.is_settled and frame.item is None and frame is not held and _is_worth_showing(frame, held)
    ]
    on_route = {frame.id for frame in history.frames_leading_to(held.id)}
    return sorted(ended, key=lambda frame: (frame.step.id not in held.step.reads, frame.id not in on_route))


def _is_worth_showing(frame: FrameRecord, held: FrameRecord) -> bool:
    if frame.step.node.kind == "entry":
        return bool((given := display_value(frame.result)) and (given.value or given.spill))
    return bool(frame.step.tool or frame.step.model) or frame.step.id in held.step.reads


def _result(history: History, frame: FrameRecord) -> Result:
    badge = frame_badge(frame, history)
    if frame.items:
        counts = Counter(frame_badge(each, history) for each in history.item_frames(frame).values())
        return Result(frame, badge, None, None, error_of(frame), list(counts.items()))
    return Result(frame, badge, sentence_for(frame, history), display_value(frame.result), error_of(frame), [])


def _answer(verdict: Confirmation, request: Request, plan_id: str, frame_id: int) -> Done:
    """Casts the vote. The form needs no version, since a frame is held only once and its calls never change."""
    _, state = confirmations.answer(request.user, plan_id, frame_id, verdict, request.typed.get("comment", ""))
    if frame_id in state.held:
        return Done("Your confirmation is recorded. It still waits for others.")
    message = "Confirmed. The run goes on." if verdict == "confirm" else "Declined. Nothing was called."
    return Done(message, reverse("run", args=[plan_id]))


confirm = page_with_forms(_show, {"confirm": partial(_answer, "confirm"), "decline": partial(_answer, "decline")})
