from django.urls import URLPattern, URLResolver, include, path

from plangate.console import operations, people
from plangate.console.plans import actions, editor, family, history, inbox, parts, review
from plangate.console.submissions import page_with_forms

_plan = [
    path("", page_with_forms(review.review, actions.ACTIONS), name="plan"),
    path("pulse/", review.pulse, name="plan_pulse"),
    path("step/", parts.step, name="plan_step"),
    path("prose/", parts.all_prose, name="plan_prose"),
    path("changes/<slug:since>/", parts.all_changes, name="plan_changes"),
    path("text/", parts.canonical_text, name="plan_text"),
    path("history/", history.history, name="plan_history"),
    path("history/<int:position>/", history.edit_ops, name="plan_ops"),
    path("family/", family.family, name="family"),
    path("edit/", editor.edit, name="edit_plan"),
]

urlpatterns: list[URLPattern | URLResolver] = [
    path("", inbox.inbox, name="inbox"),
    path("new/", editor.new, name="new_plan"),
    path("check/", editor.check_typed, name="check_plan"),
    path("plans/<slug:plan_id>/", include(_plan)),
    path("", include("plangate.console.runs.urls")),
    path("tools/", operations.tools, name="catalog"),
    path("workers/", operations.workers, name="workers"),
    path("people/", people.people, name="people"),
    path("people/changes/", people.history, name="account_changes"),
    path("people/add-person/", people.add, {"agent": False}, name="add_person"),
    path("people/add-agent/", people.add, {"agent": True}, name="add_agent"),
    path("people/<int:account_id>/", people.account, name="account"),
]
