"""The auditors' search of look-ups."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from plangate.accounts.permissions import Action, allows
from plangate.audit.lookups import find_lookups
from plangate.audit.search import Search
from plangate.common.jsontext import decode
from plangate.console.runs.lists import SearchForm
from plangate.console.views import Request, page, slice_of


class LookupSearchForm(SearchForm):
    part = outcome = None  # type: ignore[assignment]
    tool = forms.CharField(required=False, max_length=200, widget=forms.SearchInput, label="Tool or model")
    text = forms.CharField(required=False, max_length=200, label="Arguments, plan or hash")
    field_order = ("tool", "person", "text")


@page
def lookups(request: Request) -> HttpResponse:
    form = LookupSearchForm(request.GET)
    if form.is_valid():
        text = form.cleaned_data.pop("text")
        matches = find_lookups(request.user, form.search(), text)
    else:
        matches = find_lookups(request.user, Search()).none()
    found = slice_of(request, matches)
    rows = [(lookup, decode(lookup.args or "null")) for lookup in found.rows]
    context = {"form": form, "found": found, "rows": rows, "may_erase": allows(request.user, Action.ERASE)}
    return render(request, "runs/lookups.html", context, status=200 if form.is_valid() else 422)
