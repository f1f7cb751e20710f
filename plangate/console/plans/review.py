"""The review page. All that it says of a plan comes from one `Content`, whose digest each of its forms carries."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import urlencode
from django_htmx.http import HttpResponseClientRedirect

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.console.plans.changes import Comparison, since_last_review, since_seen
from plangate.console.plans.clone import clone_context
from plangate.console.plans.decision import decision_context
from plangate.console.plans.history import recent_records
from plangate.console.plans.seen import Seen
from plangate.console.plans.status import status_of, with_status
from plangate.console.submissions import number_in
from plangate.console.views import Request, page, unchanged
from plangate.plans import access
from plangate.plans.content import Content, content_of
from plangate.plans.core.records import Approved, Decision, Rejected, Voted
from plangate.plans.log import as_of
from plangate.plans.models import Plan, PreviewState
from plangate.plans.previews import preview_of, why_not_refresh
from plangate.plans.selectors import decisions
from plangate.plans.totals import recount_totals
from plangate.review.clones import repeats_of
from plangate.review.core.prose.text import introduction, step_lines
from plangate.review.description import PlanDescription, describe, issues_of
from plangate.review.planned_calls import planned_calls_of

MOST_ISSUES = 100
_MOST_COLLEAGUES = 6
_MOST_LOOKUPS = 8
_MOST_STEPS = 150


@page
def poll_outdated(request: Request, plan_id: str) -> HttpResponse:
    """Tells an open review page that the plan has changed. The page itself never changes under its reader.

    A page that waits for its preview shows no calls yet, and so is loaded again once that is ready.
    """
    plan = access.readable(request.user, plan_id)
    if (request.GET.get("version"), number_in(request.GET, "seen")) == (_version(plan), plan.revision):
        return unchanged()
    seen = request.GET.get("seen", "")
    if "pending" in request.GET and Seen.in_form(request.GET).digest == plan.digest:
        return HttpResponseClientRedirect(f"{plan.console_path}?{urlencode({'since': seen})}")
    return render(request, "plans/outdated.html", {"plan": plan, "seen": seen})


def _version(plan: Plan) -> str:
    return f"{plan.log_length}-{plan.has_run}"


def review(request: Request, plan_id: str) -> HttpResponse:
    """The review page. `as_of` in the address keeps a reader who pages through it on one version of the plan."""
    now = with_status(Plan.objects.select_related("author__owner")).get(pk=access.readable(request.user, plan_id).pk)
    plan = as_of(now, number_in(request.GET, "as_of"))
    content = content_of(plan)
    if plan is not now and plan.digest:
        recount_totals(plan, content, preview_of(plan))
    description, repeats = describe(content), repeats_of(plan, content)
    issues = issues_of(request.user, plan, content, repeats)
    blocking = [issue for issue in issues if issue.severity == "blocking"]
    decided = decisions(plan)
    known = Seen.in_form(request.typed) if request.refusal else Seen.in_form(request.GET, "since")
    unseen, earlier = since_seen(plan, content, known), since_last_review(request.user, plan, content, decided)
    if unseen and earlier and unseen.changed == earlier.changed and unseen.calls in (None, earlier.calls):
        unseen, earlier = earlier if earlier.is_own else unseen, None
    is_pending = plan.preview_state == PreviewState.PENDING
    last_decision = next(reversed(decided), None)
    context = {
        "plan": plan,
        "content": content,
        # While a preview is being made, the last one that the reader saw stays the one to compare with.
        "seen": str(Seen(plan.revision, content.digest, known.preview if is_pending else plan.preview_id)),
        "is_pending": is_pending,
        "version": _version(plan),
        "is_outdated": plan is not now,
        "same_version": _same_version(request, plan),
        "status": status_of(plan),
        "rejection": last_decision if isinstance(last_decision, Rejected) else None,
        "step_link": ""
        if plan.starts_when_approved
        else f"{reverse('plan_step', args=[plan.pk])}?digest={content.digest}&id=",
        "blocking": blocking,
        "issue_count": len(issues),
        "issues": [(issue, None) for issue in issues[:MOST_ISSUES]],
        "more_issues": len(issues[MOST_ISSUES:]),
        "unseen": unseen,
        "earlier": earlier,
        "states": {
            node: state for each in (earlier, unseen) if each for node, state in each.changed.node_states.items()
        }
        | {call.node: "repeat" for call in repeats.repeating}
        | {issue.node: "blocked" for issue in blocking},
        "records": recent_records(plan),
        "colleagues": _colleagues(request.user, plan, decided),
        "opening": introduction(content.frozen, description.calls),
        **steps_context(description),
        **({} if is_pending else _calls_context(request.user, plan, content, [unseen, earlier])),
        **clone_context(request.user, plan, content.frozen, repeats),
        **decision_context(request, plan, known.revision),
    }
    return render(request, "plans/review.html", context)


def _same_version(request: Request, plan: Plan) -> QueryDict:
    """The query for a link to another part of this page."""
    query = QueryDict(mutable=True)
    query.update({name: request.GET[name] for name in ("since", "table", "page") if name in request.GET})
    query["as_of"] = str(plan.log_length)
    return query


def _colleagues(reader: Account, plan: Plan, decided: list[Decision]) -> list[tuple[Decision, str]]:
    """The latest vote of each other person, the newest first, with the words for it."""
    votes = (each for each in decided if isinstance(each, Voted | Approved | Rejected) and each.by.id != reader.pk)
    latest = sorted({each.by.id: each for each in votes}.values(), key=lambda each: each.at, reverse=True)

    def words(vote: Voted | Approved | Rejected) -> str:
        if isinstance(vote, Rejected):
            return "rejected an earlier version"
        if vote.digest != plan.digest:
            return "approved an earlier version"
        return "approved this" if vote.preview == plan.preview_id else "approved it before it was looked up again"

    return [(each, words(each)) for each in latest[:_MOST_COLLEAGUES]]


def _calls_context(reader: Account, plan: Plan, content: Content, since: list[Comparison | None]) -> dict[str, Any]:
    marked = next((each.marked for each in since if each and each.is_own), None)
    if not (planned := marked or planned_calls_of(plan, content, plan.preview_id)):
        return {}
    return {
        "planned": planned,
        "overview": [
            ("calls", "", planned.main),
            ("on-failure", "If something fails:", planned.on_failure),
            ("reads", "It also reads:", planned.reads),
            ("unreached", "Not reached:", planned.unreached),
        ],
        "lookups": planned.lookups[:_MOST_LOOKUPS],
        "may_look_again": (plan.preview_id or planned.has_skipped_lookups) and not why_not_refresh(reader, plan),
        "is_admin": allows(reader, Action.MANAGE_ACCOUNTS),
    }


def steps_context(description: PlanDescription) -> dict[str, Any]:
    """The first steps in words, and how many more there are."""
    steps = list(description.steps.values())
    return {"steps": [step_lines(step) for step in steps[:_MOST_STEPS]], "more_steps": len(steps[_MOST_STEPS:])}
