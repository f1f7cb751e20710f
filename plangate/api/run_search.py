"""Runs across plans, found as the console's search finds them."""

from datetime import date, datetime
from typing import Annotated, Literal, cast

import msgspec
from ninja import Query, Router
from pydantic import Field

from plangate.api.answers import console_url
from plangate.api.paging import Page, Paging
from plangate.api.wire import Request, answer
from plangate.audit.people import approvers_of
from plangate.audit.search import FIRST_DAY, LAST_DAY, Search, find_runs
from plangate.common.errors import Refusal
from plangate.runs.core.stops import Outcome, StopKind
from plangate.runs.models import Run

router = Router(tags=["runs"])

Name = Annotated[str, Field(max_length=200, description="Any part of a name, or a whole one in double quotes.")]
Day = Annotated[date, Field(ge=FIRST_DAY, le=LAST_DAY)]


class RunQuery(Paging):
    tool: Name = ""
    person: Name = ""
    part: Literal["", "wrote", "approved", "started"] = Field("", description="What that person or agent did.")
    outcome: Literal["", "running", "completed", "failed", "halted", "aborted"] = Field(
        "", description="The failed are those of the aborted whose `stop_kind` is `node_failed`."
    )
    since: Day | None = Field(None, description="It made a call on this day or later. A token's days are in UTC.")
    until: Day | None = Field(None, description="It made that call on this day or earlier.")


class ListedRun(msgspec.Struct):
    """A run in a list. Its `title` is shortened and escaped, and `tools` are those that it has invoked."""

    id: int
    plan: str
    digest: str
    url: str
    title: str
    routine: str | None
    approved_by: list[str]
    """For an instance, those who approved its routine."""
    started_by: str
    started_at: datetime
    stopped_at: datetime | None
    outcome: Outcome
    stop_kind: StopKind | None
    needs_person: bool
    tools: list[str]
    handled_failures: int
    skipped: int
    failed_items: int
    unattempted_items: int


@router.get("/runs", response=answer(Page[ListedRun]))
def list_runs(request: Request, query: Query[RunQuery]) -> Page[ListedRun]:
    """The runs that match and that you may read, newest first."""
    if query.since and query.until and query.since > query.until:
        raise Refusal("invalid_request", "`since` is later than `until`.", "Swap them, or leave one out.")
    search = Search.of_days(**query.model_dump(exclude={"offset", "limit"}))
    found: Page[Run] = query.page(find_runs(request.auth, search).prefetch_related("started_by"), lambda run: run)
    approvers = approvers_of([run.plan for run in found.items])
    return Page([_listed(request, run, approvers[run.plan_id]) for run in found.items], found.next_offset)


def _listed(request: Request, run: Run, approved_by: list[str]) -> ListedRun:
    return ListedRun(
        id=run.pk,
        plan=run.plan_id,
        digest=run.plan.digest,
        url=console_url(request, run.plan.run_path),
        title=run.plan.title,
        routine=run.plan.routine_id or None,
        approved_by=approved_by,
        started_by=run.started_by.username,
        started_at=run.started_at,
        stopped_at=run.stopped_at,
        outcome=cast(Outcome, run.outcome),
        stop_kind=cast(StopKind, run.stop_kind) or None,
        needs_person=run.needs_person or run.held_since is not None,
        tools=run.tools.split(),
        handled_failures=run.handled_failures,
        skipped=run.skipped,
        failed_items=run.failed_items,
        unattempted_items=run.unattempted_items,
    )
