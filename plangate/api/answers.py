"""A plan, as the API shows it."""

from datetime import datetime
from typing import Literal, cast

import msgspec
from msgspec.structs import asdict

from plangate.api.wire import Request
from plangate.catalog.core.facts import Effect
from plangate.common.chain import Actor
from plangate.common.environment import environment
from plangate.plans.content import content_of
from plangate.plans.core.document import Document
from plangate.plans.core.frozen import Provenance, RoutineRef
from plangate.plans.core.issues import Issue
from plangate.plans.core.quorum import Requirement
from plangate.plans.core.records import Decision
from plangate.plans.models import Plan, PreviewState
from plangate.plans.selectors import decisions
from plangate.review.description import issues_of
from plangate.review.gate import tally

StateName = Literal["editable", "reviewable", "executable"]


class PlanBrief(msgspec.Struct):
    id: str
    state: StateName
    state_since: datetime
    revision: int
    has_run: bool
    is_routine: bool
    url: str
    """The plan's page in the console."""


class Change(msgspec.Struct):
    tool: str
    effect: Effect
    calls: int


class ListedPlan(PlanBrief):
    """A plan in a list. Its `title` is shortened and escaped, and `changes` has the tools that do not only read."""

    title: str
    author: str
    changes: list[Change]


class Votes(msgspec.Struct):
    """`missing` says whose votes are still needed: so many from any of `groups`, or from anyone if that is empty."""

    needed: int
    given: list[Actor]
    missing: tuple[Requirement, ...]


class PreviewStatus(msgspec.Struct):
    id: str
    state: Literal["pending", "ready"]


class PlanStatus(PlanBrief):
    """`decisions` has every transition and vote, oldest first. `votes` is null while the plan is editable."""

    votes: Votes | None
    decisions: list[Decision]
    preview: PreviewStatus | None
    """Null for a draft, and where there is nothing to look up."""


class PlanDetail(PlanStatus):
    """A plan with its content, and what all the checks find in it."""

    author: str
    digest: str
    document: Document
    provenance: Provenance | None
    routine: RoutineRef | None
    """For an instance, the routine on whose authority it runs."""
    issues: list[Issue]


def console_url(request: Request, path: str) -> str:
    return (environment().public_url or request.build_absolute_uri("/").rstrip("/")) + path


def _brief(request: Request, plan: Plan) -> PlanBrief:
    state, url = cast(StateName, str(plan.state)), console_url(request, plan.console_path)
    return PlanBrief(plan.pk, state, plan.state_since, plan.revision, plan.has_run, plan.is_routine, url)


def listed_plan(request: Request, plan: Plan) -> ListedPlan:
    changes = [Change(use.tool, cast(Effect, use.effect), use.calls) for use in plan.changes]
    return ListedPlan(**asdict(_brief(request, plan)), title=plan.title, author=plan.author.username, changes=changes)


def preview_status(plan: Plan) -> PreviewStatus | None:
    is_ready = plan.preview_state == PreviewState.READY
    return PreviewStatus(plan.preview_id, "ready" if is_ready else "pending") if plan.preview_id else None


def plan_status(request: Request, plan: Plan) -> PlanStatus:
    count = tally(plan)
    votes = Votes(count.needed, count.voters, count.missing.requirements) if count else None
    brief = asdict(_brief(request, plan))
    return PlanStatus(**brief, votes=votes, decisions=decisions(plan), preview=preview_status(plan))


def plan_detail(request: Request, plan: Plan) -> PlanDetail:
    content = content_of(plan)
    return PlanDetail(
        **asdict(plan_status(request, plan)),
        author=plan.author.username,
        digest=content.digest,
        document=content.document,
        provenance=plan.provenance,
        routine=content.frozen.routine or None,
        issues=issues_of(request.auth, plan, content),
    )
