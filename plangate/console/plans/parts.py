"""What the review page links to: one step, all the prose, the look-ups, all the changes, and the text itself."""

from django.http import HttpResponse
from django.shortcuts import render

from plangate.common.errors import Refusal
from plangate.common.wording import quoted
from plangate.console.plans.changes import PARENT, changes_context, parent_text, text_at
from plangate.console.submissions import number_in
from plangate.console.views import Request, page, slice_of
from plangate.plans import access
from plangate.plans.content import Content, content_of
from plangate.plans.core.frozen import Frozen
from plangate.plans.log import as_of
from plangate.plans.models import Plan
from plangate.plans.previews import preview_of
from plangate.review.core.diff import diff
from plangate.review.description import describe, issues_of, prose


def _content_as_shown(request: Request, plan_id: str) -> tuple[Plan, Content]:
    """The plan and its content, unless that has changed since the linking page was shown."""
    plan = access.readable(request.user, plan_id)
    content = content_of(plan)
    if request.GET.get("digest", content.digest) != content.digest:
        raise Refusal("digest_mismatch", "The plan has changed since you opened it.", "Reload its page.")
    return plan, content


@page
def step(request: Request, plan_id: str) -> HttpResponse:
    try:
        plan, content = _content_as_shown(request, plan_id)
    except Refusal as refusal:
        if not request.htmx:
            raise
        return render(request, "parts/refusal.html", {"refusal": refusal})
    node = request.GET.get("id", "")
    if node not in content.document.nodes:
        raise Refusal("not_found", f"The plan has no step {quoted(node)}.", "Choose one in its graph.")
    context = {
        "plan": plan,
        "node": node,
        "definition": content.document.nodes[node],
        "step": describe(content).steps.get(node),
        "issues": [(issue, None) for issue in issues_of(request.user, plan, content) if issue.node == node],
    }
    return render(request, "plans/step.html" if request.htmx else "plans/step_page.html", context)


@page
def all_prose(request: Request, plan_id: str) -> HttpResponse:
    _content_as_shown(request, plan_id)
    return HttpResponse(prose(request.user, plan_id), content_type="text/plain; charset=utf-8")


@page
def lookups(request: Request, plan_id: str) -> HttpResponse:
    plan = as_of(access.readable(request.user, plan_id), number_in(request.GET, "as_of"))
    preview = preview_of(plan)
    found = slice_of(request, preview.lookups if preview else [], 20)
    return render(request, "plans/lookups.html", {"plan": plan, "found": found})


@page
def all_changes(request: Request, plan_id: str, since: str) -> HttpResponse:
    plan, content = _content_as_shown(request, plan_id)
    earlier = _text_named(plan, since)
    changed = diff(earlier, content.frozen)
    found = slice_of(request, changes_context(changed, len(changed))["rows"], 200)
    return render(request, "plans/all_changes.html", {"plan": plan, "found": found, "earlier": earlier})


def _text_named(plan: Plan, since: str) -> Frozen:
    if since == PARENT and (parent := parent_text(plan)):
        return parent
    if since.isdecimal() and len(since) < 10 and 0 < int(since) <= plan.revision:
        return text_at(plan, int(since))
    raise Refusal("not_found", "The plan has no such revision.", "Choose one in its history.")


@page
def canonical_text(request: Request, plan_id: str) -> HttpResponse:
    """The bytes whose SHA-256 is the digest. It is a download, since a browser would act on hidden characters."""
    plan, content = _content_as_shown(request, plan_id)
    headers = {"Content-Disposition": f'attachment; filename="{plan.pk}-{content.frozen.revision}.json"'}
    return HttpResponse(content.frozen.text(), content_type="application/json", headers=headers)
