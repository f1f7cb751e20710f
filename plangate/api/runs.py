"""A plan's run: starting, following, stopping and resuming it, and exporting its evidence."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from django.http import StreamingHttpResponse
from ninja import Query, Router, Status

from plangate.api.answers import console_url
from plangate.api.paging import Page, Paging
from plangate.api.wire import MOST_INTEGER, Body, Request, answer
from plangate.audit.evidence.export import download
from plangate.audit.evidence.pack import MEDIA_TYPE
from plangate.common.chain import Actor
from plangate.common.jsontext import JsonObject, decode
from plangate.plans.models import Plan
from plangate.review import confirmations
from plangate.review.held import held_calls
from plangate.runs import control, selectors
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core import lists
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.events import Confirmation, Error, ParkReason, Verdict
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import FrameRecord
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import Outcome, StopKind, stop_class

router = Router(tags=["runs"])


class Interruption(msgspec.Struct, rename={"stop_class": "class"}):
    kind: StopKind
    stop_class: Literal["resumable", "halting"]
    message: str


class Place(msgspec.Struct):
    frame: int
    node: str


class Indeterminate(Place):
    attempt: int
    cause: Error


class Answered(Place):
    attempt: int
    number: int
    verdict: Verdict
    value: Any
    reason: str
    by: Actor


class Waiting(Place):
    """`calls` has the real arguments of each call that is held for a person, and `voted` those who said yes so far."""

    reason: ParkReason
    reasons: list[ParkReason]
    until: datetime | None
    calls: list[JsonObject] | None
    voted: list[Actor]


class RunDetail(msgspec.Struct):
    id: int
    plan: str
    digest: str
    url: str
    """The run's page in the console, where a person answers for a call that waits."""
    outcome: Outcome
    interruption: Interruption | None
    frontier: list[Place]
    waiting: list[Waiting]
    indeterminate: list[Indeterminate]
    answered: list[Answered]
    possible_double_effects: list[Place]
    steps: int
    handled_failures: int
    skipped: int
    failed_items: int
    unattempted_items: int


class Events(msgspec.Struct):
    events: list[JsonObject]


RUN = answer(RunDetail)


def _run_detail(request: Request, run_id: int, state: RunState) -> RunDetail:
    stop = state.stop
    return RunDetail(
        id=run_id,
        plan=state.program.frozen.plan,
        digest=state.started.digest,
        url=console_url(request, Plan(pk=state.program.frozen.plan).run_path),
        outcome=state.outcome,
        interruption=Interruption(stop.kind, stop_class(stop.kind), stop.message) if stop else None,
        frontier=[Place(frame.id, frame.step.id) for frame in state.open_frames()],
        waiting=[_waiting(state, frame) for frame in state.waiting()],
        indeterminate=[Indeterminate(f.id, f.step.id, f.attempt, f.cause) for f in state.indeterminate()],
        answered=[
            Answered(f.id, f.step.id, f.attempt, f.answers, given.verdict, decode(given.value), given.reason, given.by)
            for f in state.answered()
            if (given := f.answer)
        ],
        possible_double_effects=[Place(frame.id, frame.step.id) for frame in state.double_effects.values()],
        steps=state.steps,
        handled_failures=state.handled_failures,
        skipped=state.skipped,
        failed_items=state.failed_items,
        unattempted_items=state.unattempted_items,
    )


def _waiting(state: RunState, frame: Frame) -> Waiting:
    if not (frame.hold and frame.id in state.held):
        return Waiting(frame.id, frame.step.id, "time", ["time"], frame.until, [], [])
    reasons: list[ParkReason] = [*frame.hold.why]
    calls, voted = held_calls(state, frame.hold), [vote.by for vote in frame.hold.votes]
    return Waiting(frame.id, frame.step.id, reasons[0], reasons, frame.until, calls, voted)


class Start(Body):
    input: dict[str, Any] | None = None


@router.post("/plans/{plan_id}/run", response={201: RUN})
def start_run(request: Request, plan_id: str, body: Start | None = None) -> Status[RunDetail]:
    """Starts an approved plan, which can run only once. After a refusal it can still be started."""
    return Status(201, _run_detail(request, *control.start(request.auth, plan_id, (body and body.input) or {})))


@router.get("/plans/{plan_id}/run", response=RUN)
def get_run(request: Request, plan_id: str) -> RunDetail:
    run = selectors.readable_run(request.auth, plan_id)
    with selectors.history_of(run) as history:
        return _run_detail(request, run.pk, history)


@router.get("/plans/{plan_id}/run/events", response=answer(Events))
def list_events(request: Request, plan_id: str, after: Annotated[int, Query(ge=0, lt=MOST_INTEGER)] = 0) -> Events:
    """Gives one page of events. Pass the last `seq` as `after` for the next; the page is empty at the end."""
    return Events(selectors.events_after(selectors.readable_run(request.auth, plan_id), after))


class ItemLeft(Place):
    """An item that was not done. `frame` is its list's, and `args` is null where they can't be worked out."""

    index: int
    status: Literal["failed", "unattempted"]
    item: Any
    args: Any
    error: Any


@router.get("/plans/{plan_id}/run/items", response=answer(Page[ItemLeft]))
def list_items_left(request: Request, plan_id: str, paging: Query[Paging]) -> Page[ItemLeft]:
    """The items behind `failed_items`, and then those behind `unattempted_items`."""
    with selectors.history_of(selectors.readable_run(request.auth, plan_id)) as history:
        evaluator = Evaluator(history, ARTIFACT_STORE)
        return paging.page(lists.items_left(history), lambda pair: _item_left(evaluator, *pair))


def _item_left(evaluator: Evaluator, list_frame: FrameRecord, item: lists.Item) -> ItemLeft:
    failure = item.frame and item.frame.result
    return ItemLeft(
        list_frame.id,
        list_frame.step.id,
        item.position,
        "failed" if failure else "unattempted",
        lists.element_of(evaluator, list_frame, item.position),
        lists.arguments_of_item(evaluator, list_frame, item),
        failure.load(ARTIFACT_STORE)["error"] if failure else None,
    )


class Abort(Body):
    final: bool = False


@router.post("/plans/{plan_id}/run/abort", response=RUN)
def abort_run(request: Request, plan_id: str, body: Abort | None = None) -> RunDetail:
    """Starts no more steps, and stops the run once its calls in flight end. With `final`, it can't be resumed."""
    return _run_detail(request, *control.abort(request.auth, plan_id, final=bool(body and body.final)))


@router.post("/plans/{plan_id}/run/resume", response=RUN)
def resume_run(request: Request, plan_id: str) -> RunDetail:
    """Resumes a stopped run. If it can't go on, the answer is the stopped run, whose `interruption` says why."""
    return _run_detail(request, *control.resume(request.auth, plan_id))


class Confirming(Body):
    frame: int
    verdict: Confirmation
    comment: str | None = None


@router.post("/plans/{plan_id}/run/confirm", response=RUN)
def confirm_call(request: Request, plan_id: str, body: Confirming) -> RunDetail:
    """Confirms or declines the calls that a frame holds for a person. Only a signed-in approver may; a token can't."""
    return _run_detail(
        request, *confirmations.answer(request.auth, plan_id, body.frame, body.verdict, body.comment or "")
    )


class Resolution(Body):
    frame: int
    attempt: int | None = None
    verdict: Verdict
    value: Any = None
    reason: str
    replaces: int | None = None


@router.post("/plans/{plan_id}/run/resolve", response=RUN)
def resolve_call(request: Request, plan_id: str, body: Resolution) -> RunDetail:
    """Says whether an indeterminate call happened. Only a signed-in admin may. The answer takes effect at the resume,
    and can be replaced until then. To replace someone else's, give its `number` as `replaces`."""
    answered = control.resolve(
        request.auth,
        plan_id,
        body.frame,
        body.verdict,
        body.reason,
        value=body.value,
        attempt=body.attempt,
        replaces=body.replaces,
    )
    return _run_detail(request, *answered)


_PACK = {"responses": {200: {"description": "The pack", "content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}}}


@router.get("/plans/{plan_id}/evidence", tags=["evidence"], openapi_extra=_PACK)
def export_evidence(request: Request, plan_id: str) -> StreamingHttpResponse:
    """For auditors: the plan's whole history as signed JSON Lines, which `plangate verify` checks offline."""
    return download(request.auth, plan_id)
