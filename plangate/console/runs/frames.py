"""One step of a run, one frame of a step, and the files that a frame made."""

from typing import Any

from django.http import FileResponse, HttpResponse
from django.shortcuts import render
from django.utils.text import get_valid_filename

from plangate.common.errors import Refusal
from plangate.common.wording import quoted
from plangate.console.runs.badges import BADGES, frame_badge
from plangate.console.runs.display import DisplayValue, display_value, files_of, sentence_for
from plangate.console.runs.overview import requested_history, run_context
from plangate.console.times import duration
from plangate.console.views import Request, file_page, page, slice_of
from plangate.runs import selectors
from plangate.runs.artifacts.storage import ARTIFACT_STORE, open_masked
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.stops import RunBlocked

_ROUTE_STEPS = 12
_MOST_ATTEMPTS = 50


@page
def step(request: Request, plan_id: str) -> HttpResponse:
    run, node = selectors.readable_run(request.user, plan_id), request.GET.get("node", "")
    with requested_history(request, run) as history:
        if node not in history.program.steps:
            raise Refusal("not_found", f"The plan has no step {quoted(node)}.", "Choose one in the run's graph.")
        frames = [frame for frame in history.frames.values() if frame.step.id == node]
        found = slice_of(request, frames)
        context = run_context(request, run) | {
            "step": history.program.steps[node],
            "history": history,
            "count": len(frames),
            "found": found,
            "rows": [(frame, frame_badge(frame, history), _came_from(frame, history)) for frame in found.rows],
        }
        if len(frames) == 1:
            context |= _details(frames[0], history)
        return render(request, "runs/step.html" if request.htmx else "runs/step_page.html", context)


def _came_from(frame: FrameRecord, history: History) -> str:
    return history.frames[frame.parent].step.id if frame.parent else ""


@page
def frame(request: Request, plan_id: str, frame_id: int) -> HttpResponse:
    run = selectors.readable_run(request.user, plan_id)
    with requested_history(request, run) as history:
        record = _frame_or_404(history, frame_id)
        route = history.frames_leading_to(frame_id)
        context = run_context(request, run) | _details(record, history)
        context |= {
            "history": history,
            "route": [(each, frame_badge(each, history)) for each in route[-_ROUTE_STEPS:]],
            "earlier": max(len(route) - _ROUTE_STEPS, 0),
            "definition": history.program.frozen.document.nodes[record.step.id],
        }
        return render(request, "runs/frame.html", context)


def _frame_or_404(history: History, frame_id: int) -> FrameRecord:
    if frame_id not in history.frames:
        raise Refusal("not_found", "The run has entered no frame with this number.", "Choose one on the run's page.")
    return history.frames[frame_id]


def _details(record: FrameRecord, history: History) -> dict[str, Any]:
    last, evaluator = record.attempts[-1], Evaluator(history, ARTIFACT_STORE)
    args = display_value(record.attempts[0].args)
    if record.reused_from and (unsent := arguments_of(evaluator, record)) is not None:
        args = DisplayValue(unsent, None, [])
    return {
        "sentence": sentence_for(record, history),
        "frame": record,
        "step": record.step,
        "badge": frame_badge(record, history),
        "args": args,
        "result": display_value(record.result),
        "exchange": None if last.error else last.exchange,
        "attempts": [
            (
                call.attempt,
                BADGES[call.status],
                duration(call.seconds),
                display_value(call.attempt.late_result),
                call.attempt.exchange if call.attempt.error else None,
                display_value(call.result) if call.status == "not_yet" else None,
            )
            for call in record.calls[-_MOST_ATTEMPTS:]
        ],
        "earlier_attempts": len(record.calls[:-_MOST_ATTEMPTS]),
    }


@file_page
def download(request: Request, plan_id: str, frame_id: int, key: str) -> FileResponse:
    with selectors.history_of(selectors.readable_run(request.user, plan_id)) as history:
        handle = next((file.handle for file in files_of(_frame_or_404(history, frame_id)) if file.key == key), None)
    if not handle:
        raise Refusal("not_found", "This frame made no such file.", "Choose one on the frame's page.")
    try:
        reader = open_masked(handle)
    except RunBlocked as blocked:
        raise Refusal(blocked.kind, blocked.message, "Ask an operator to restore it.") from None
    # A tool chose the name and the type, so neither is trusted: the content is only ever saved, and never shown.
    name = get_valid_filename(f"{plan_id}-{handle.name[-100:] or frame_id}")
    response = FileResponse(reader, as_attachment=True, filename=name, content_type="application/octet-stream")
    response.block_size = 256 * 1024
    response["Content-Security-Policy"] = "default-src 'none'; sandbox"
    return response
