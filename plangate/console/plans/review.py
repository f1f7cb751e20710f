"""The review page. All that it says of a plan comes from one `Content`, whose digest each of its forms carries."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse

from plangate.console.plans.changes import since_last_review, since_revision
from plangate.console.plans.clone import clone_context
from plangate.console.plans.decision import decision_context
from plangate.console.plans.history import recent_records
from plangate.console.plans.status import status_of, with_status
from plangate.console.submissions import number_in
from plangate.console.views import Request, page, slice_of, unchanged
from plangate.plans import access
from plangate.plans.content import content_of
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Rejected
from plangate.plans.log import as_of
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.review.clones import repeats_of
from plangate.review.core.prose.text import introduction, step_lines
from plangate.review.description import PlanDescription, describe, issues_of

MOST_ISSUES = 100
_MOST_EFFECTS = 20
_MOST_STEPS = 150


@page
def poll_outdated(request: Request, plan_id: str) -> HttpResponse:
    """Tells an open review page that the plan has changed. The page itself never changes under its reader."""
    plan = access.readable(request.user, plan_id)
    if (request.GET.get("version"), number_in(request.GET, "seen")) == (_version(plan), plan.revision):
        return unchanged()
    return render(request, "plans/outdated.html", {"plan": plan, "seen": request.GET.get("seen", "")})


def _version(plan: Plan) -> str:
    return f"{plan.log_length}-{plan.has_run}"


def review(request: Request, plan_id: str) -> HttpResponse:
    """The review page. `as_of` in the address keeps a reader who pages through it on one version of the plan."""
    now = with_status(Plan.objects.select_related("author__owner")).get(pk=access.readable(request.user, plan_id).pk)
    plan = as_of(now, number_in(request.GET, "as_of"))
    content = content_of(plan)
    description, repeats = describe(content), repeats_of(plan, content)
    issues = issues_of(plan, content, repeats)
    blocking = [issue for issue in issues if issue.severity == "blocking"]
    decided = decisions(plan)
    known = number_in(request.typed, "seen") if request.refusal else number_in(request.GET, "since")
    unseen, earlier = since_revision(plan, content, known), since_last_review(request.user, plan, content, decided)
    if unseen and earlier and unseen.changed == earlier.changed:
        earlier = None
    last_decision = next(reversed(decided), None)
    context = {
        "plan": plan,
        "content": content,
        "seen": f"{plan.revision}-{content.digest}",
        "version": _version(plan),
        "is_outdated": plan is not now,
        "same_version": _same_version(request, plan),
        "status": status_of(plan),
        "rejection": last_decision if isinstance(last_decision, Rejected) else None,
        "step_link": f"{reverse('plan_step', args=[plan.pk])}?digest={content.digest}&id=",
        "blocking": blocking,
        "issue_count": len(issues),
        "issues": [(issue, None) for issue in issues[:MOST_ISSUES]],
        "more_issues": len(issues[MOST_ISSUES:]),
        "unseen": unseen,
        "earlier": earlier,
        "states": {
            node: state for each in (earlier, unseen) if each for node, state in each.changed.node_states.items()
        }
        | {call.node: "repeat" for call in repeats.effects}
        | {issue.node: "blocked" for issue in blocking},
        "records": recent_records(plan),
        **_description_context(request, content.frozen, description),
        **clone_context(request.user, plan, content.frozen, repeats),
        **decision_context(request, plan, known),
    }
    return render(request, "plans/review.html", context)


def _same_version(request: Request, plan: Plan) -> QueryDict:
    """The query for a link to another part of this page."""
    query = QueryDict(mutable=True)
    query.update({name: request.GET[name] for name in ("since", "page") if name in request.GET})
    query["as_of"] = str(plan.log_length)
    return query


def _description_context(request: Request, frozen: Frozen, description: PlanDescription) -> dict[str, Any]:
    effects, steps = description.effects, list(description.steps.values())
    is_long = bool(effects and len(effects.steps) > _MOST_EFFECTS)
    cards = [] if not effects else effects.riskiest_first if is_long else effects.steps
    return {
        "effects": effects,
        "is_long": is_long,
        "found": slice_of(request, cards, _MOST_EFFECTS),
        "opening": introduction(frozen, effects),
        "steps": [step_lines(step) for step in steps[:_MOST_STEPS]],
        "more_steps": len(steps[_MOST_STEPS:]),
    }
