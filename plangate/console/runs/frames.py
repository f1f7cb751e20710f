"""One step of a run, one frame of a step, and the files that a frame made."""

from typing import Any

from django.http import FileResponse, HttpResponse
from django.shortcuts import render
from django.utils.text import get_valid_filename

from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, decode
from plangate.common.wording import quoted
from plangate.console.downloads import file_page
from plangate.console.runs.overview import about, viewed
from plangate.console.runs.picture import LOOKS, duration, status_of
from plangate.console.runs.values import files_of, shown
from plangate.console.views import Request, page, slice_of
from plangate.runs import selectors
from plangate.runs.artifacts.storage import open_masked
from plangate.runs.core.history import FrameRecord, History, Invoked
from plangate.runs.core.stops import RunBlocked

_ROUTE_STEPS = 12


@page
def step(request: Request, plan_id: str) -> HttpResponse:
    run, node = selectors.readable_run(request.user, plan_id), request.GET.get("node", "")
    with viewed(request, run) as history:
        if node not in history.program.steps:
            raise Refusal("not_found", f"The plan has no step {quoted(node)}.", "Choose one in the run's graph.")
        frames = [frame for frame in history.frames.values() if frame.step.id == node]
        found = slice_of(request, frames)
        context = about(request, run) | {
            "step": history.program.steps[node],
            "history": history,
            "count": len(frames),
            "found": found,
            "rows": [(frame, LOOKS[status_of(frame, history)], _came_from(frame, history)) for frame in found.rows],
        }
        if len(frames) == 1:
            context |= _details(frames[0], history)
        return render(request, "runs/step.html" if request.htmx else "runs/step_page.html", context)


def _came_from(frame: FrameRecord, history: History) -> str:
    return history.frames[frame.parent].step.id if frame.parent else ""


@page
def frame(request: Request, plan_id: str, frame_id: int) -> HttpResponse:
    run = selectors.readable_run(request.user, plan_id)
    with viewed(request, run) as history:
        record = _entered(history, frame_id)
        route = history.route(frame_id)
        context = about(request, run) | _details(record, history)
        context |= {
            "history": history,
            "route": [(each, LOOKS[status_of(each, history)]) for each in route[-_ROUTE_STEPS:]],
            "earlier": max(len(route) - _ROUTE_STEPS, 0),
            "definition": history.program.frozen.document.nodes[record.step.id],
        }
        return render(request, "runs/frame.html", context)


def _entered(history: History, frame_id: int) -> FrameRecord:
    if frame_id not in history.frames:
        raise Refusal("not_found", "The run has entered no frame with this number.", "Choose one on the run's page.")
    return history.frames[frame_id]


def _asked(call: Invoked) -> Json:
    """The exchange of a model's attempt that left its frame open."""
    ended = call.attempt.unsettled
    return decode(ended.exchange) if ended and ended.exchange else None


def _details(record: FrameRecord, history: History) -> dict[str, Any]:
    calls = [Invoked(record, attempt) for attempt in record.attempts if attempt.args]
    exchange = record.settled and record.settled.exchange
    return {
        "frame": record,
        "step": record.step,
        "look": LOOKS[status_of(record, history)],
        "args": shown(record.attempts[0].args),
        "result": shown(record.result),
        "exchange": decode(exchange) if exchange else None,
        "attempts": [
            (call.attempt, LOOKS[call.status], duration(call.seconds), shown(call.attempt.late_result), _asked(call))
            for call in calls
        ],
    }


@file_page
def download(request: Request, plan_id: str, frame_id: int, key: str) -> FileResponse:
    with selectors.history_of(selectors.readable_run(request.user, plan_id)) as history:
        handle = next((file.handle for file in files_of(_entered(history, frame_id)) if file.key == key), None)
    if not handle:
        raise Refusal("not_found", "This frame made no such file.", "Choose one on the frame's page.")
    try:
        reader = open_masked(handle)
    except RunBlocked as obstacle:
        raise Refusal(obstacle.kind, obstacle.message, "Ask an operator to restore it.") from None
    # A tool chose the name and the type, so neither is trusted: the content is only ever saved, and never shown.
    name = get_valid_filename(f"{plan_id}-{handle.name[-100:] or frame_id}")
    response = FileResponse(reader, as_attachment=True, filename=name, content_type="application/octet-stream")
    response.block_size = 256 * 1024
    response["Content-Security-Policy"] = "default-src 'none'; sandbox"
    return response
