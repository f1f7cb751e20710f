"""The buttons of a run's page."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json
from plangate.console.runs.overview import shown
from plangate.console.views import Request, action
from plangate.runs import control, selectors


class Answer(forms.Form):
    frame = forms.IntegerField()
    attempt = forms.IntegerField()
    """So that an answer from an old page can't pass for one about a later attempt."""
    verdict = forms.ChoiceField(choices=[(word, word) for word in ("happened", "did_not_happen", "failed")])
    value = forms.CharField(required=False)
    reason = forms.CharField(max_length=10_000)


@action
def act(request: Request, plan_id: str, verb: str) -> HttpResponse:
    """A refusal is shown on the run's page as it now stands, with what was typed."""
    run = selectors.readable_run(request.user, plan_id)
    try:
        VERBS[verb](request, plan_id)
    except Refusal as refusal:
        return shown(request, run, refusal)
    return redirect("run", plan_id)


def _abort(request: Request, plan_id: str) -> None:
    control.abort(request.user, plan_id, final="final" in request.POST)


def _resume(request: Request, plan_id: str) -> None:
    _, state = control.resume(request.user, plan_id)
    if state.stop:
        messages.error(request, "The run can't go on as things are, so nothing was called.")


def _answer(request: Request, plan_id: str) -> None:
    form = Answer(request.POST)
    if not form.is_valid():
        name, (problem, *_) = next(iter(form.errors.items()))
        raise Refusal("invalid_request", f"`{name}`: {problem}", "Say what happened, and how you know.")
    given = form.cleaned_data
    value = _value(given["value"]) if given["verdict"] == "happened" else None
    reason = given["reason"].replace("\r\n", "\n")
    control.resolve(
        request.user, plan_id, given["frame"], given["verdict"], reason, value=value, attempt=given["attempt"]
    )


def _value(typed: str) -> Json:
    try:
        value = jsontext.read(typed)
    except ValueError as error:
        message = f"The result is not JSON: {error}." if typed else "A call that happened needs its result."
        fix = "Write what the tool would have returned, with text in double quotes, or `null` if that is nothing."
        raise Refusal("invalid_request", message, fix) from None
    jsontext.ensure_json(value, "invalid_request", ["value"])
    return value


VERBS: dict[str, Callable[[Request, str], None]] = {"abort": _abort, "resume": _resume, "answer": _answer}
