"""Deciding on a plan, reading it as prose, and cloning it."""

from typing import Any

import msgspec
from ninja import Router, Status
from pydantic import Field

from plangate.api import answers
from plangate.api.plans import PLAN, PlanId
from plangate.api.wire import Body, Request, answer
from plangate.plans.access import readable
from plangate.review import clones, gate
from plangate.review.description import prose

router = Router(tags=["review"])


class Approval(Body):
    digest: str
    preview: str | None = Field(None, description="The id of the plan's preview. Needed if it has one.")
    comment: str | None = None
    acknowledge_repeats: bool | str = Field(
        False, description="`true`, or the `fingerprint` of a `repeats_unacknowledged` error to cover just those."
    )
    acknowledge_routine: bool = Field(False, description="Needed for a routine, which is approved for many uses.")
    input: dict[str, Any] | None = Field(
        None, description="With the last vote needed: input fields that then hold for whoever starts the run."
    )


@router.post("/plans/{plan_id}/approve", response=PLAN)
def approve_plan(request: Request, plan_id: str, body: Approval) -> answers.PlanDetail:
    """Casts a signed-in approver's vote; a token can't. The last vote needed makes the plan executable."""
    plan = gate.approve(
        request.auth,
        plan_id,
        body.digest,
        body.comment or "",
        body.acknowledge_repeats,
        body.input,
        acknowledge_routine=body.acknowledge_routine,
        preview=body.preview or "",
    )
    return answers.plan_detail(request, plan)


class Rejection(Body):
    digest: str
    preview: str | None = Field(None, description="The id of the preview that you read. It must still be current.")
    comment: str


@router.post("/plans/{plan_id}/reject", response=PLAN)
def reject_plan(request: Request, plan_id: str, body: Rejection) -> answers.PlanDetail:
    """Rejects the plan, which becomes editable again. Only a signed-in approver may; a token can't."""
    return answers.plan_detail(request, gate.reject(request.auth, plan_id, body.digest, body.comment, body.preview))


class Cloning(Body):
    id: PlanId | None = None


@router.post("/plans/{plan_id}/clone", response={201: PLAN, 200: PLAN})
def clone_plan(request: Request, plan_id: str, body: Cloning | None = None) -> Status[answers.PlanDetail]:
    """Copies the plan into a new draft. The same caller sending the same `id` again gets 200."""
    plan, is_new = clones.clone(request.auth, plan_id, body.id if body else None)
    return Status(201 if is_new else 200, answers.plan_detail(request, plan))


class Keeping(Body):
    nodes: list[str] | None = Field(None, description="Left out, it means every call whose result can be kept.")


@router.post("/plans/{plan_id}/keep", response=PLAN)
def keep_results(request: Request, plan_id: str, body: Keeping | None = None) -> answers.PlanDetail:
    """In a clone, sets `reuse: true` on nodes, so that the calls which its family completed are not made again."""
    clones.keep_results(request.auth, plan_id, body.nodes if body else None)
    return answers.plan_detail(request, readable(request.auth, plan_id))


class Prose(msgspec.Struct):
    text: str


@router.get("/plans/{plan_id}/prose", response=answer(Prose))
def get_prose(request: Request, plan_id: str) -> Prose:
    """The plan as numbered sentences, worked out from its content."""
    return Prose(prose(request.auth, plan_id))
