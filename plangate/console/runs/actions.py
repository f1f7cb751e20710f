"""The buttons of a run's page."""

from django import forms
from django.contrib import messages

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json
from plangate.console.submissions import Done, FormHandler, number_in
from plangate.console.views import Request
from plangate.runs import control


class Answer(forms.Form):
    frame = forms.IntegerField()
    attempt = forms.IntegerField()
    """The attempt that the page showed, so that the answer can't apply to a later one."""
    verdict = forms.ChoiceField(choices=[(word, word) for word in ("happened", "did_not_happen", "failed")])
    value = forms.CharField(required=False)
    reason = forms.CharField(max_length=10_000)


def _abort(request: Request, plan_id: str) -> Done:
    """Aborts the run even from an outdated page, since an abort can be undone by a resume."""
    control.abort(request.user, plan_id)
    return Done()


def _cancel(request: Request, plan_id: str) -> Done:
    control.abort(request.user, plan_id, final=True, seen=number_in(request.typed, "seen"))
    return Done()


def _resume(request: Request, plan_id: str) -> Done:
    _, state = control.resume(request.user, plan_id, seen=number_in(request.typed, "seen"))
    if state.stop:
        return Done(f"The run was not resumed, and nothing was called. {state.stop.message}", level=messages.ERROR)
    return Done()


def _answer(request: Request, plan_id: str) -> Done:
    form = Answer(request.typed)
    if not form.is_valid():
        name, (problem, *_) = next(iter(form.errors.items()))
        raise Refusal("invalid_request", f"`{name}`: {problem}", "Say what happened, and how you know.")
    given = form.cleaned_data
    value = _value(given["value"]) if given["verdict"] == "happened" else None
    frame, attempt, seen = given["frame"], given["attempt"], number_in(request.typed, "seen")
    control.resolve(
        request.user, plan_id, frame, given["verdict"], given["reason"], value=value, attempt=attempt, replaces=seen
    )
    return Done()


def _value(typed: str) -> Json:
    try:
        value = jsontext.read(typed)
    except ValueError as error:
        message = f"The result is not JSON: {error}." if typed else "A call that happened needs its result."
        fix = "Write what the tool would have returned, with text in double quotes."
        raise Refusal("invalid_request", message, fix) from None
    jsontext.ensure_json(value, "invalid_request", ["value"])
    return value


ACTIONS: dict[str, FormHandler] = {"abort": _abort, "cancel": _cancel, "resume": _resume, "answer": _answer}
