from django.urls import URLPattern, URLResolver, include, path, register_converter
from django.urls.converters import IntConverter

from plangate.console import deliveries, erasure, operations, people, routines, tombstones
from plangate.console.plans import decision, editor, history, inbox, parts, review, single_calls
from plangate.console.runs import actions, confirming, events, frames, lists, lookups, overview, polling
from plangate.console.submissions import page_with_forms


class _RowId(IntConverter):
    """A number that a database's integer can hold. Django checks that for a primary key, but not for a foreign key."""

    regex = "[0-9]{1,18}"


register_converter(_RowId, "row_id")

_plan = [
    path("", page_with_forms(review.review, decision.ACTIONS), name="plan"),
    path("outdated/", review.poll_outdated, name="plan_outdated"),
    path("step/", parts.step, name="plan_step"),
    path("prose/", parts.all_prose, name="plan_prose"),
    path("lookups/", parts.lookups, name="plan_lookups"),
    path("changes/<slug:since>/", parts.all_changes, name="plan_changes"),
    path("text/", parts.canonical_text, name="plan_text"),
    path("history/", history.history, name="plan_history"),
    path("history/<int:position>/", history.edit_ops, name="plan_ops"),
    path("family/", history.family, name="family"),
    path("routine/", routines.suggestion, name="suggested_routine"),
    path("edit/", editor.edit, name="edit_plan"),
    path("evidence/", events.evidence, name="evidence"),
    path("erase/", erasure.family, name="erase"),
    path("tombstone/", tombstones.download, name="tombstone"),
]

_run = [
    path("", polling.polled(page_with_forms(overview.run_page, actions.ACTIONS)), name="run"),
    path("confirm/<int:frame_id>/", confirming.confirm, name="run_confirm"),
    path("graph/", overview.graph, name="run_graph"),
    path("events/", events.events, name="run_events"),
    path("steps/", frames.step, name="run_step"),
    path("frames/<int:frame_id>/", frames.frame, name="run_frame"),
    path("frames/<int:frame_id>/files/<str:key>", frames.download, name="run_file"),
]

urlpatterns: list[URLPattern | URLResolver] = [
    path("", inbox.inbox, name="inbox"),
    path("next/", inbox.next_waiting, name="next_waiting"),
    path("new/", editor.new, name="new_plan"),
    path("check/", editor.check_typed, name="check_plan"),
    path("plans/<slug:plan_id>/", include(_plan)),
    path("plans/<slug:plan_id>/run/", include(_run)),
    path("calls/<row_id:caller_id>/", single_calls.waiting, name="waiting_calls"),
    path("runs/", lists.runs, name="runs"),
    path("runs/calls.csv", lists.calls, {"suffix": "csv"}, name="calls_csv"),
    path("runs/calls.jsonl", lists.calls, {"suffix": "jsonl"}, name="calls_jsonl"),
    path("runs/lookups/", lookups.lookups, name="lookups"),
    path("routines/", routines.routines, name="routines"),
    path("routines/<slug:plan_id>/", routines.routine, name="routine"),
    path("attention/", lists.attention, name="attention"),
    path("search/", erasure.search, name="search"),
    path("search/erasures/", erasure.erasures, name="erasures"),
    path("search/lookups/<int:lookup_id>/", erasure.lookup, name="erase_lookup"),
    path("tools/", operations.tools, name="catalog"),
    path("workers/", operations.workers, name="workers"),
    path("deliveries/", deliveries.deliveries, name="deliveries"),
    path("people/", people.people, name="people"),
    path("people/changes/", people.history, name="account_changes"),
    path("people/add-person/", people.add, {"agent": False}, name="add_person"),
    path("people/add-agent/", people.add, {"agent": True}, name="add_agent"),
    path("people/<int:account_id>/", people.account, name="account"),
]
