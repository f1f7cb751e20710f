"""The review page. All that it says of a plan comes from one `Content`, whose digest each of its forms carries."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from plangate.accounts.models import Account
from plangate.common.errors import Refusal
from plangate.console.plans.decision import decision_context
from plangate.console.plans.history import recent_records
from plangate.console.plans.status import status_of, with_status
from plangate.console.views import Request, page, slice_of, unchanged
from plangate.plans import access
from plangate.plans.content import Content, content_of, findings
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Approved, Decision, Rejected, Voted
from plangate.plans.models import Plan, State
from plangate.plans.selectors import decisions, frozen_at
from plangate.review.clones import recorded_results
from plangate.review.core import prose
from plangate.review.core.diff import Diff, diff
from plangate.review.core.repeats import Repeats
from plangate.review.prose import Meaning, meaning_of
from plangate.review.repeats import repeats_of

MOST_ISSUES = 100
_MOST_CHANGES = 60
_MOST_EFFECTS = 20
_MOST_MARKED = 100
_MOST_STEPS = 150


@page
def review(request: Request, plan_id: str) -> HttpResponse:
    return review_page(request, plan_id)


@page
def pulse(request: Request, plan_id: str) -> HttpResponse:
    """The page never changes under its reader. It only says that it is out of date."""
    plan = access.readable(request.user, plan_id)
    if request.GET.get("seen") == _version(plan):
        return unchanged()
    return render(request, "plans/outdated.html", {"plan": plan})


def _version(plan: Plan) -> str:
    return f"{plan.log_length}-{plan.has_run}"


def review_page(request: Request, plan_id: str, refusal: Refusal | None = None) -> HttpResponse:
    plan = with_status(Plan.objects.select_related("author__owner")).get(pk=access.readable(request.user, plan_id).pk)
    content = content_of(plan)
    meaning, repeats = meaning_of(content), repeats_of(plan, content.frozen)
    issues = [*findings(content), *repeats.issues]
    blocking = [issue for issue in issues if issue.severity == "blocking"]
    seen = request.POST.get("digest") or request.GET.get("since")
    decided = decisions(plan)
    judged = _last_judged(request.user, decided, content.digest)
    since = _earlier_digest(plan, content, seen or judged)
    earlier = frozen_at(since) if since else None
    changed = diff(earlier, content.frozen) if earlier else None
    last_decision = next(reversed(decided), None)
    context = {
        "plan": plan,
        "content": content,
        "status": status_of(plan),
        "version": _version(plan),
        "refusal": refusal,
        "rejection": last_decision if isinstance(last_decision, Rejected) else None,
        "step_link": f"{reverse('plan_step', args=[plan.pk])}?digest={content.digest}&id=",
        "blocking": blocking,
        "issue_count": len(issues),
        "issues": [(issue, None) for issue in issues[:MOST_ISSUES]],
        "more_issues": len(issues[MOST_ISSUES:]),
        "earlier": earlier,
        "since": since,
        "was_seen": since and since == seen,
        "was_judged": since and since == judged,
        "changes": changed is not None and changes_context(changed, _MOST_CHANGES),
        "states": (changed.node_states if changed else {})
        | {call.node: "repeat" for call in repeats.effects}
        | {issue.node: "blocked" for issue in blocking},
        "records": recent_records(plan),
        **_meaning_context(request, content.frozen, meaning),
        **_repeats_context(request.user, plan, content, repeats),
        **decision_context(request, plan, content),
    }
    return render(request, "plans/review.html", context, status=refusal.status if refusal else 200)


def _last_judged(reader: Account, decided: list[Decision], current: str) -> str | None:
    """Freezing twice must not hide a change from someone who read, and decided on, the text before it."""
    theirs = (
        each for each in reversed(decided) if isinstance(each, Voted | Approved | Rejected) and each.by.id == reader.pk
    )
    return next((each.digest for each in theirs if each.digest != current), None)


def _earlier_digest(plan: Plan, content: Content, seen: str | None) -> str | None:
    """What to compare with: the text that the reader saw, or else the last freeze, or else what it was cloned from."""
    others = list(plan.frozen_texts.exclude(pk=content.digest).order_by("revision").values_list("pk", flat=True))
    if others:
        return seen if seen in others else others[-1]
    return (
        plan.parent_digest if plan.parent and plan.parent.frozen_texts.filter(pk=plan.parent_digest).exists() else None
    )


def changes_context(changed: Diff, most: int) -> dict[str, Any]:
    parts = {"tool or model": changed.facts, "plan": changed.plan, "step": changed.nodes, "edge": changed.edges}
    rows = [(subject, change) for subject, changes in parts.items() for change in changes]
    return {"rows": rows[:most], "count": len(rows), "more": len(rows[most:])}


def _meaning_context(request: Request, frozen: Frozen, meaning: Meaning) -> dict[str, Any]:
    effects, steps = meaning.effects, list(meaning.steps.values())
    is_long = bool(effects and len(effects.steps) > _MOST_EFFECTS)
    cards = [] if not effects else effects.gravest_first if is_long else effects.steps
    return {
        "effects": effects,
        "is_long": is_long,
        "found": slice_of(request, cards, _MOST_EFFECTS),
        "opening": prose.opening(frozen, effects),
        "steps": [prose.lines_of(step) for step in steps[:_MOST_STEPS]],
        "more_steps": len(steps[_MOST_STEPS:]),
    }


def _repeats_context(reader: Account, plan: Plan, content: Content, repeats: Repeats) -> dict[str, Any]:
    may_keep = repeats.past and plan.state == State.EDITABLE and access.may_write(reader, plan)
    results = recorded_results(reader, plan, content) if may_keep else {}
    calls = sorted(repeats.calls, key=lambda call: not call.repeats_effect)
    return {
        "repeats": repeats,
        "repeated": {call.node for call in repeats.effects},
        "warning": prose.warning(content.frozen, repeats),
        "marked": [(call, results.get(call.node)) for call in calls[:_MOST_MARKED]],
        "more_marked": len(calls[_MOST_MARKED:]),
        "can_keep": any(not result.obstacle for result in results.values()),
        "has_family": bool(plan.parent_id) or plan.clones.exists(),
    }
