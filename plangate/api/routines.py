"""Finding routines, and using one."""

from datetime import datetime
from typing import Any

import msgspec
from ninja import Query, Router, Status
from pydantic import Field

from plangate.api import answers
from plangate.api.paging import Page, Paging
from plangate.api.plans import PLAN, PlanId
from plangate.api.wire import Body, Request, answer
from plangate.common.chain import Actor
from plangate.common.jsontext import JsonObject
from plangate.plans.core.amounts import decimal_text
from plangate.plans.core.document import Routine
from plangate.review.description import prose_of
from plangate.routines import selectors
from plangate.routines.budget import usage_of
from plangate.routines.instances import use_routine
from plangate.routines.selectors import ApprovedRoutine

router = Router(tags=["routines"])


class Used(msgspec.Struct):
    """What counts against the limits now. `amounts` are decimal text, by unit."""

    runs: int
    amounts: dict[str, str | None]


class ListedRoutine(msgspec.Struct):
    """A routine as it was last approved. `fields` has the schema of each input field that a caller gives."""

    id: str
    digest: str
    title: str
    goal: str
    author: str
    approved_by: list[Actor]
    limits: Routine
    fields: JsonObject
    used: Used
    is_live: bool
    ends_at: datetime
    """When it ended, or else when its days are over."""
    may_use: bool


class RoutineDetail(ListedRoutine):
    prose: str


def _listed(request: Request, routine: ApprovedRoutine) -> ListedRoutine:
    document, usage = routine.frozen.document, usage_of(routine.plan)
    return ListedRoutine(
        id=routine.plan.pk,
        digest=routine.approval.digest,
        title=document.title,
        goal=document.goal,
        author=routine.plan.author.username,
        approved_by=routine.approval.voters,
        limits=routine.terms,
        fields=routine.fields,
        used=Used(usage.runs, {unit: decimal_text(amount) for unit, amount in usage.amounts.items()}),
        is_live=routine.is_live,
        ends_at=routine.end.at if routine.end else routine.expires_at,
        may_use=routine.may_use(request.auth),
    )


class RoutineQuery(Paging):
    usable: bool = Field(False, description="Only the live routines that you may use.")


@router.get("/routines", response=answer(Page[ListedRoutine]))
def list_routines(request: Request, query: Query[RoutineQuery]) -> Page[ListedRoutine]:
    """The routines that you may use or read, the live ones first."""
    routines = selectors.usable_routines(request.auth) if query.usable else selectors.find_routines(request.auth)
    return query.page(routines, lambda routine: _listed(request, routine))


@router.get("/routines/{plan_id}", response=answer(RoutineDetail))
def get_routine(request: Request, plan_id: str) -> RoutineDetail:
    """A routine in words. Its callers may read this, though they may not read its plan."""
    routine = selectors.approved_routine(request.auth, plan_id)
    return RoutineDetail(**msgspec.structs.asdict(_listed(request, routine)), prose=prose_of(routine.content))


class Instance(Body):
    input: dict[str, Any] | None = None
    id: PlanId | None = None


@router.post("/plans/{plan_id}/instances", response={201: PLAN, 200: PLAN})
def create_instance(request: Request, plan_id: str, body: Instance | None = None) -> Status[answers.PlanDetail]:
    """Makes a new plan of a routine, and starts it. The same `id` and `input` again get 200, and no second run."""
    body = body or Instance()
    instance, is_new = use_routine(request.auth, plan_id, body.input or {}, body.id)
    return Status(201 if is_new else 200, answers.plan_detail(request, instance))


@router.get("/plans/{plan_id}/instances", response=answer(Page[answers.ListedPlan]))
def list_instances(request: Request, plan_id: str, paging: Query[Paging]) -> Page[answers.ListedPlan]:
    """The instances of a routine that you may read, newest first."""
    routine, _ = selectors.reachable(request.auth, plan_id)
    instances = selectors.instances_of(request.auth, routine).prefetch_related("tool_uses")
    return paging.page(instances, lambda plan: answers.listed_plan(request, plan))
