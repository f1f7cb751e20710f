"""Writing a plan as YAML: paste it, upload it or edit it, with its issues shown as it is typed."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.limits import REQUEST
from plangate.console.plans.actions import freeze_once
from plangate.console.plans.review import MOST_ISSUES, changes_context, review_page
from plangate.console.plans.source import STARTER, as_yaml
from plangate.console.views import Request, action, form_page
from plangate.plans import access, editing, refusals
from plangate.plans.content import content_of, draft, findings
from plangate.plans.core.checks import check
from plangate.plans.core.fold import fold_document
from plangate.plans.core.reading import Source, read_document
from plangate.plans.models import Plan, State
from plangate.review.core.diff import diff


@form_page
def new(request: Request) -> HttpResponse:
    _ensure_author(request)
    # Chosen with the form, so that sending it twice makes one plan.
    context = {"spare_id": request.POST.get("spare_id") or editing.new_plan_id()}
    if request.method != "POST":
        return _editor(request, STARTER, context)
    try:
        plan, _ = editing.create(request.user, _sent(request).value, request.POST.get("id") or context["spare_id"])
    except Refusal as refusal:
        return _editor(request, request.POST.get("source", ""), context, refusal)
    return _saved(request, plan)


@form_page
def edit(request: Request, plan_id: str) -> HttpResponse:
    plan = access.writable(request.user, plan_id)
    if request.method != "POST":
        if plan.state != State.EDITABLE:
            raise refusals.not_editable(plan)
        content = content_of(plan)
        opened = {"plan": plan, "revision": plan.revision}
        return _editor(request, as_yaml(content.document), opened, is_sound=not findings(content))
    revision = request.POST.get("overwrite") or request.POST.get("revision", "")
    try:
        based_on = int(revision) if revision.isdecimal() and len(revision) < 10 else -1
        saved = editing.replace_document(request.user, plan_id, _sent(request).value, based_on)
    except Refusal as refusal:
        context: dict[str, Any] = {"plan": plan, "revision": revision}
        if refusal.code == "revision_mismatch":
            typed = draft(plan, fold_document(_sent(request).document()), plan.revision)
            context["changes"] = changes_context(diff(content_of(plan).frozen, typed.frozen), MOST_ISSUES)
        return _editor(request, request.POST.get("source", ""), context, refusal)
    return _saved(request, saved)


@action
def check_typed(request: Request) -> HttpResponse:
    """Stores nothing. It is a POST only because a plan does not fit in a URL."""
    _ensure_author(request)
    return render(request, "plans/findings.html", _findings(request.POST.get("source", "")))


def _ensure_author(request: Request) -> None:
    if not access.may_create(request.user):
        raise Refusal("forbidden", "Only an author or an admin may write a plan.", "Ask an admin for the author role.")


def _sent(request: Request) -> Source:
    upload = request.FILES.get("file")
    source = read_document(upload.read(REQUEST.most + 1) if upload else request.POST.get("source", ""))
    source.document()  # The services refuse a wrong shape too, but can't name its line.
    return source


def _saved(request: Request, plan: Plan) -> HttpResponse:
    if "freeze" in request.POST and plan.state == State.EDITABLE:
        try:
            freeze_once(request, plan, content_of(plan).digest)
        except Refusal as refusal:
            return review_page(request, plan.pk, refusal)
    return redirect("plan", plan.pk)


def _editor(
    request: Request, text: str, context: dict[str, Any], refusal: Refusal | None = None, is_sound: bool = False
) -> HttpResponse:
    """A text that is known to be sound has no issue to find a line for, and is not read again."""
    context = context | ({} if is_sound else _findings(text)) | {"source": text, "refusal": refusal}
    return render(request, "plans/editor.html", context, status=refusal.status if refusal else 200)


def _findings(text: str) -> dict[str, Any]:
    try:
        source = read_document(text)
        folded = fold_document(source.document())
    except Refusal as refusal:
        return {"unreadable": refusal}
    issues = check(folded.document, catalog().facts(), folded.issues)
    return {
        "issues": [(issue, source.position_of(issue)[0]) for issue in issues[:MOST_ISSUES]],
        "more_issues": len(issues[MOST_ISSUES:]),
        "blocking": sum(issue.severity == "blocking" for issue in issues),
    }
