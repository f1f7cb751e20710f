"""Runs across plans: the search, its exports, and the runs that need a person."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header

from plangate.accounts.permissions import Action, allows
from plangate.audit.calls import as_csv, as_json_lines, find_calls
from plangate.audit.log import summary_of_waiting_run
from plangate.audit.people import approvers_of
from plangate.audit.search import FIRST_DAY, LAST_DAY, OUTCOMES, PARTS, Search, find_runs, needing_a_person
from plangate.console.plans.status import status_of
from plangate.console.views import Request, file_page, page, slice_of, unchanged, version_of
from plangate.runs.models import Run

_FORMATS = {"csv": (as_csv, "text/csv; charset=utf-8"), "jsonl": (as_json_lines, "application/jsonl")}


def _choices(*words: str) -> dict[str, str]:
    return {"": "Any"} | {word: word.capitalize() for word in words}


def _day(label: str) -> forms.DateField:
    bounds = [MinValueValidator(FIRST_DAY), MaxValueValidator(LAST_DAY)]
    return forms.DateField(label=label, required=False, validators=bounds, widget=forms.DateInput({"type": "date"}))


class SearchForm(forms.Form):
    tool = forms.CharField(required=False, max_length=200, widget=forms.SearchInput)
    person = forms.CharField(required=False, max_length=200, label="Person or agent")
    part = forms.ChoiceField(required=False, choices=_choices(*PARTS), label="Their part")
    outcome = forms.ChoiceField(required=False, choices=_choices(*OUTCOMES))
    since = _day("From")
    until = _day("To")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("since", "This is later than To. Swap them, or clear one.")

    def search(self) -> Search:
        return Search.of_days(**self.cleaned_data)


@page
def runs(request: Request) -> HttpResponse:
    return _search_page(request, SearchForm(request.GET))


def _search_page(request: Request, form: SearchForm) -> HttpResponse:
    found = slice_of(request, find_runs(request.user, form.search()) if form.is_valid() else [])
    context = {
        "form": form,
        "found": found,
        "rows": _rows(found.rows),
        "reads_lookups": allows(request.user, Action.READ_LOOKUPS),
    }
    return render(request, "runs/search.html", context, status=200 if form.is_valid() else 422)


def _rows(found: Sequence[Run]) -> list[dict[str, Any]]:
    approvers = approvers_of([run.plan for run in found])
    return [
        {"run": run, "status": status_of(run.plan), "approvers": approvers[run.plan_id], "tools": run.tools.split()}
        for run in found
    ]


@file_page
def calls(request: Request, suffix: str) -> HttpResponse | StreamingHttpResponse:
    form = SearchForm(request.GET)
    if not form.is_valid():
        return _search_page(request, form)
    written, media_type = _FORMATS[suffix]
    headers = {"Content-Type": media_type, "Content-Disposition": content_disposition_header(True, f"calls.{suffix}")}
    return StreamingHttpResponse(written(find_calls(request.user, form.search())), headers=headers)


@page
def attention(request: Request) -> HttpResponse:
    found = slice_of(request, needing_a_person(request.user), 25)
    # The seal changes with every event that a stopped run gets.
    version = version_of(found.has_next, [(run.pk, run.seal, run.held_since) for run in found.rows])
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    context = {"found": found, "version": version, "rows": [(run, summary_of_waiting_run(run)) for run in found.rows]}
    return render(request, "runs/waiting.html" if request.htmx else "runs/attention.html", context)
