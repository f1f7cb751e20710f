"""Writing a plan as YAML: paste it, upload it or edit it, with its issues shown as it is typed."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.common.errors import Refusal
from plangate.console.plans.changes import changes_context
from plangate.console.plans.decision import FROZEN
from plangate.console.plans.review import MOST_ISSUES
from plangate.console.plans.source import STARTER, as_yaml
from plangate.console.submissions import Done, number_in, page_with_forms
from plangate.console.views import Request, post_only
from plangate.plans import access, editing, lifecycle, refusals
from plangate.plans.content import content_of, draft, findings, offered_to
from plangate.plans.core.fold import fold_document
from plangate.plans.core.reading import PlanFile, decoded, read_document
from plangate.plans.models import Plan, State
from plangate.plans.policy import issues_of_unsaved
from plangate.review.core.diff import diff


def _show_new(request: Request) -> HttpResponse:
    require(request.user, Action.CREATE)
    # The form's version is the id that it will take, so that sending it again after a lost answer makes one plan.
    spare_id = request.typed.get("seen")
    if not spare_id or (request.refusal and request.refusal.code == "already_done"):
        spare_id = editing.new_plan_id()
    return _editor(request, _typed_again(request) if request.typed else STARTER, {"seen": spare_id})


def _create(request: Request) -> Done:
    source, typed_id, spare_id = _sent(request), request.typed.get("id"), request.typed.get("seen") or None
    try:
        plan, _ = editing.create(request.user, source.value, typed_id or spare_id)
    except Refusal as refusal:
        if typed_id or refusal.code != "plan_exists":
            raise
        message = f"This form was saved before, with another text, as `{spare_id}`."
        raise Refusal("already_done", message, "Edit that plan, or save again to make a second one.") from None
    return _warned(_saved(request, plan), source)._replace(form_page=reverse("edit_plan", args=[plan.pk]))


def _show_draft(request: Request, plan_id: str) -> HttpResponse:
    plan = access.authorize(request.user, Action.EDIT, plan_id)
    if not (request.refusal and request.typed):
        if plan.state != State.EDITABLE:
            raise refusals.not_editable(plan)
        content = content_of(plan)
        opened = {"plan": plan, "seen": plan.revision}
        return _editor(request, as_yaml(content.document), opened, is_sound=not findings(content))
    text = _typed_again(request)
    context: dict[str, Any] = {"plan": plan, "seen": request.typed.get("seen")}
    if request.refusal.code == "revision_mismatch":
        typed = draft(plan, fold_document(read_document(text).document()), plan.revision)
        context["changes"] = changes_context(diff(content_of(plan).frozen, typed.frozen), MOST_ISSUES)
    return _editor(request, text, context)


def _replace(request: Request, plan_id: str) -> Done:
    source, revision = _sent(request), number_in(request.typed, "seen")
    return _warned(_saved(request, editing.replace_document(request.user, plan_id, source.value, revision)), source)


new = page_with_forms(_show_new, {"save": _create, "freeze": _create})
edit = page_with_forms(_show_draft, {"save": _replace, "freeze": _replace})


@post_only
def check_typed(request: Request) -> HttpResponse:
    """Checks a text, or a chosen file, whose text it also gives back. It stores nothing."""
    require(request.user, Action.CREATE)
    try:
        loaded = _uploaded(request)
    except Refusal as refusal:
        return render(request, "plans/findings.html", {"unreadable": refusal})
    text = request.POST.get("source", "") if loaded is None else loaded
    # An admin may be editing someone else's draft, and its author's groups decide which tools it may use.
    plan_id = request.POST.get("plan")
    author = access.authorize(request.user, Action.EDIT, plan_id).author if plan_id else request.user
    return render(request, "plans/findings.html", _findings(author, text) | {"loaded": loaded})


def _uploaded(request: Request) -> str | None:
    """The text of the chosen file, if there is one."""
    if not (upload := request.FILES.get("file")):
        return None
    try:
        upload.seek(0)
        text = decoded(upload)
        if "\0" in text:  # the box would turn it into another character
            read_document(text)
    except Refusal as refusal:
        message = f"The file was not loaded. {refusal.message}"
        raise Refusal(refusal.code, message, f"{refusal.fix} Then choose it again.") from None
    return text


def _typed(request: Request) -> str:
    """The plan's text in the form: that of the chosen file, or else what is in the box."""
    text = _uploaded(request)
    return request.typed.get("source", "") if text is None else text


def _typed_again(request: Request) -> str:
    """What the box holds after a refusal, which makes the browser forget the chosen file."""
    try:
        return _typed(request)
    except Refusal as refusal:
        request.refusal = refusal
        return request.typed.get("source", "")


def _sent(request: Request) -> PlanFile:
    source = read_document(_typed(request))
    source.document()  # The services refuse a wrong shape too, but can't name its line.
    return source


def _saved(request: Request, plan: Plan) -> Done:
    done = Done("", plan.console_path, seen=str(plan.revision))
    if request.typed["do"] != "freeze" or plan.state != State.EDITABLE:
        return done
    try:
        lifecycle.freeze(request.user, plan.pk, content_of(plan).digest)
    except Refusal as refusal:
        return done._replace(message=f"Saved as a draft, but not frozen. {refusal.message}", level=messages.ERROR)
    return done._replace(message=FROZEN)


def _warned(done: Done, source: PlanFile) -> Done:
    """Adds the issues of the YAML text itself to the message. The text is not stored, so no later page has them."""
    if not source.issues:
        return done
    said = " ".join([done.message or "Saved.", *(issue.message for issue in source.issues[:3])])
    return done._replace(message=said, level=messages.ERROR)


def _editor(request: Request, text: str, context: dict[str, Any], is_sound: bool = False) -> HttpResponse:
    """The editor, with this text and its issues. With `is_sound` it is known to have none, and is not checked."""
    found = {} if is_sound else _findings(context["plan"].author if "plan" in context else request.user, text)
    return render(request, "plans/editor.html", context | found | {"source": text})


def _findings(author: Account, text: str) -> dict[str, Any]:
    try:
        source = read_document(text)
        folded = fold_document(source.document())
    except Refusal as refusal:
        return {"unreadable": refusal}
    issues = [*issues_of_unsaved(folded, offered_to(author.groups, folded.document)), *source.issues]
    return {
        "issues": [(issue, source.position_of(issue)[0]) for issue in issues[:MOST_ISSUES]],
        "more_issues": len(issues[MOST_ISSUES:]),
        "blocking": sum(issue.severity == "blocking" for issue in issues),
    }
