"""A run's raw events: a slice at a time, or all of them in an evidence pack."""

from datetime import datetime
from typing import Any, get_args

from django import forms
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from plangate.audit.evidence.export import download
from plangate.audit.log import END, EventPage, EventQuery
from plangate.common.jsontext import JsonObject
from plangate.console.runs.overview import run_context
from plangate.console.views import Request, file_page, page
from plangate.runs import selectors
from plangate.runs.core.events import Event

_TYPES = [shape.__struct_config__.tag for shape in get_args(Event)]
_COLUMNS = ("seq", "batch", "at", "type")


class Filters(forms.Form):
    type = forms.ChoiceField(required=False, choices={"": "Any"} | {name: name for name in _TYPES})
    node = forms.CharField(required=False, max_length=64, label="Step")
    frame = forms.IntegerField(required=False, min_value=1)
    after = forms.IntegerField(required=False, min_value=0, max_value=END - 1, widget=forms.HiddenInput)
    before = forms.IntegerField(required=False, min_value=1, max_value=END, widget=forms.HiddenInput)


@page
def events(request: Request, plan_id: str) -> HttpResponse:
    run, filters = selectors.readable_run(request.user, plan_id), Filters(request.GET)
    found = EventPage([], False, False)
    if filters.is_valid():
        fields = {name: value for name, value in filters.cleaned_data.items() if value}
        after, before = fields.pop("after", 0), fields.pop("before", None)
        found = EventQuery(run, fields).before(before) if before else EventQuery(run, fields).after(after)
    context = {"filters": filters, "found": found, "rows": [_row(event) for event in found.events], "end": END}
    return render(
        request, "runs/events.html", run_context(request, run) | context, status=422 if filters.errors else 200
    )


def _row(event: JsonObject) -> dict[str, Any]:
    rest = [(name, value) for name, value in event.items() if name not in _COLUMNS]
    return {name: event[name] for name in _COLUMNS} | {"at": datetime.fromisoformat(event["at"]), "fields": rest}


@file_page
def evidence(request: Request, plan_id: str) -> StreamingHttpResponse:
    return download(request.user, plan_id)
