from django.urls import path

from plangate.console.runs import actions, events, frames, lists, overview
from plangate.console.runs.polling import polled
from plangate.console.submissions import page_with_forms

_RUN = "plans/<slug:plan_id>/run/"

urlpatterns = [
    path("runs/", lists.runs, name="runs"),
    path("runs/calls.csv", lists.calls, {"suffix": "csv"}, name="calls_csv"),
    path("runs/calls.jsonl", lists.calls, {"suffix": "jsonl"}, name="calls_jsonl"),
    path("attention/", lists.attention, name="attention"),
    path("plans/<slug:plan_id>/evidence/", events.evidence, name="evidence"),
    path(_RUN, polled(page_with_forms(overview.run_page, actions.ACTIONS)), name="run"),
    path(f"{_RUN}graph/", overview.graph, name="run_graph"),
    path(f"{_RUN}events/", events.events, name="run_events"),
    path(f"{_RUN}steps/", frames.step, name="run_step"),
    path(f"{_RUN}frames/<int:frame_id>/", frames.frame, name="run_frame"),
    path(f"{_RUN}frames/<int:frame_id>/files/<str:key>", frames.download, name="run_file"),
]
