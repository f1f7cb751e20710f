"""Writing and reading plans."""

from typing import Annotated, Any, Literal

import msgspec
from ninja import Query, Router, Status
from pydantic import Field

from plangate.api import answers
from plangate.api.paging import Page, Paging
from plangate.api.wire import Body, Request, answer, schema_of
from plangate.audit.mentions import find_mentions
from plangate.plans import access, editing, lifecycle
from plangate.plans.core.document import WrittenDocument
from plangate.plans.core.issues import Issue
from plangate.plans.core.ops import Op
from plangate.plans.core.reading import read_document
from plangate.plans.core.records import Edited
from plangate.plans.listing import find_plans
from plangate.plans.models import Plan
from plangate.plans.selectors import log_of

router = Router(tags=["plans"])

PLAN = answer(answers.PlanDetail)
PlanId = Annotated[str, Field(json_schema_extra={"pattern": f"^{access.PLAN_ID.pattern}$"})]
SentDocument = Annotated[Any, schema_of(WrittenDocument | str), Field(description="An object, or YAML or JSON text.")]


def _read_document(document: object) -> tuple[object, list[Issue]]:
    """The document's value, and the issues that only its text can show."""
    if not isinstance(document, str):
        return document, []
    source = read_document(document)
    source.document()  # The services refuse a wrong shape too, but can't name its line.
    return source.value, source.issues


def _with_issues(request: Request, plan: Plan, more: list[Issue]) -> answers.PlanDetail:
    detail = answers.plan_detail(request, plan)
    return msgspec.structs.replace(detail, issues=[*detail.issues, *more])


class NewPlan(Body):
    id: PlanId | None = None
    document: SentDocument


@router.post("/plans", response={201: PLAN, 200: PLAN})
def create_plan(request: Request, body: NewPlan) -> Status[answers.PlanDetail]:
    """Stores a new draft. The same author sending the same `id` and `document` again gets 200."""
    document, issues = _read_document(body.document)
    plan, is_new = editing.create(request.auth, document, body.id)
    return Status(201 if is_new else 200, _with_issues(request, plan, issues))


class PlanQuery(Paging):
    state: Literal["", "editable", "reviewable", "executable"] = ""
    author: str = ""
    tool: str = ""
    search: str = Field("", description="Part of an id or of a title.")
    mentions: str | None = Field(None, description="For admins and auditors: a text in a plan's content or history.")
    order: Literal["newest", "oldest"] = Field("newest", description="By when each plan entered its state.")


@router.get("/plans", response=answer(Page[answers.ListedPlan]))
def list_plans(request: Request, query: Query[PlanQuery]) -> Page[answers.ListedPlan]:
    filters = query.model_dump(include={"state", "author", "tool", "search"})
    plans = find_plans(request.auth, **filters, oldest_first=query.order == "oldest", exact_names=True)
    if query.mentions is not None:
        mentions = find_mentions(request.auth, query.mentions, plans, query.offset + query.limit + 1)
        return query.page(mentions, lambda mention: answers.listed_plan(request, mention.plan))
    return query.page(plans, lambda plan: answers.listed_plan(request, plan))


@router.get("/plans/{plan_id}", response=PLAN)
def get_plan(request: Request, plan_id: str) -> answers.PlanDetail:
    return answers.plan_detail(request, access.readable(request.auth, plan_id))


@router.get("/plans/{plan_id}/status", response=answer(answers.PlanStatus))
def get_plan_status(request: Request, plan_id: str) -> answers.PlanStatus:
    """The plan without its content, for clients that wait for a decision."""
    return answers.plan_status(request, access.readable(request.auth, plan_id))


class NewDocument(Body):
    document: SentDocument
    revision: int | None = Field(None, description="Refuse the save if the plan is no longer at this revision.")


@router.put("/plans/{plan_id}/document", response=PLAN)
def replace_document(request: Request, plan_id: str, body: NewDocument) -> answers.PlanDetail:
    """Stores the ops that lead to this document."""
    document, issues = _read_document(body.document)
    return _with_issues(request, editing.replace_document(request.auth, plan_id, document, body.revision), issues)


class NewOps(Body):
    ops: Annotated[Any, schema_of(list[Op])]


class Applied(msgspec.Struct):
    """`clock` is the highest that the plan has seen, and `issues` are the fold's only."""

    revision: int
    digest: str
    clock: int
    issues: list[Issue]


@router.post("/plans/{plan_id}/ops", response=answer(Applied))
def apply_ops(request: Request, plan_id: str, body: NewOps) -> Applied:
    """Stores all of the ops or none."""
    edit = editing.apply_ops(request.auth, plan_id, body.ops)
    return Applied(edit.plan.revision, edit.digest, edit.clock, edit.issues)


@router.get("/plans/{plan_id}/ops", response=answer(Page[Edited]))
def list_edits(request: Request, plan_id: str, paging: Query[Paging]) -> Page[msgspec.Raw]:
    """The op log, oldest first, with one item for each request that stored ops."""
    edits = log_of(access.readable(request.auth, plan_id)).filter(type="edited")
    return paging.page(edits.values_list("text", flat=True), msgspec.Raw)


class Freezing(Body):
    digest: str | None = Field(None, description="Refuse unless the plan's digest is still this one.")


@router.post("/plans/{plan_id}/freeze", response=PLAN)
def freeze_plan(request: Request, plan_id: str, body: Freezing | None = None) -> answers.PlanDetail:
    """Runs every check, and puts the plan up for review."""
    return answers.plan_detail(request, lifecycle.freeze(request.auth, plan_id, body.digest if body else None))


@router.post("/plans/{plan_id}/unfreeze", response=PLAN)
def unfreeze_plan(request: Request, plan_id: str) -> answers.PlanDetail:
    """Makes the plan editable again, and withdraws any approval."""
    return answers.plan_detail(request, lifecycle.unfreeze(request.auth, plan_id))


class Withdrawal(Body):
    author: str


class Withdrawn(msgspec.Struct):
    withdrawn: int


@router.post("/withdrawals", response=answer(Withdrawn))
def withdraw_plans(request: Request, body: Withdrawal) -> Withdrawn:
    """For an admin: unfreezes all of one author's plans that wait for review."""
    return Withdrawn(lifecycle.withdraw_waiting(request.auth, body.author))
