"""The form for a run's input, made from the entry's fields. Numbers are typed as text, so each digit is kept.

Controls are named after their fields, and options after their values. What was typed for one text of a plan
therefore never turns into another field or another choice of the next.
"""

import json
from dataclasses import dataclass, replace
from itertools import islice

from django.http import QueryDict

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import quoted
from plangate.console.views import version_of
from plangate.plans.core.graph import Graph
from plangate.plans.models import Plan, State
from plangate.plans.selectors import approval_of, frozen_at
from plangate.review.core.prose.bounds import describe_schema
from plangate.review.core.prose.phrases import Code, Phrase, as_json
from plangate.runs.core.inputs import fields_of
from plangate.runs.journal import program_at

_MOST_GUARDS = 3


def control_for(field: str) -> str:
    """The form control's name for a field. It is a hash, since a browser would change some characters."""
    return f"input-{version_of(field)}"


@dataclass(frozen=True, slots=True)
class InputField:
    name: str
    schema: JsonObject
    guards: list[tuple[str, Json]]
    """The calls that are given this field as it is, each with its guard."""
    typed: str

    @property
    def control(self) -> str:
        return control_for(self.name)

    @property
    def options(self) -> dict[str, Code]:
        choices = self.schema.get("enum", [True, False] if self.schema.get("type") == "boolean" else [])
        return {json.dumps(choice): as_json(choice) for choice in choices}

    @property
    def is_text(self) -> bool:
        return self.schema.get("type") == "string" and not self.options

    @property
    def is_number(self) -> bool:
        return self.schema.get("type") in ("integer", "number")

    @property
    def hint(self) -> Phrase:
        own = describe_schema(self.schema).words
        words = ["It may be ", *own, "" if self.options or self.is_text or self.is_number else ", written as JSON"]
        narrower = ((call, describe_schema(guard)) for call, guard in self.guards)
        for call, guard in islice((each for each in narrower if each[1].strength != "none"), _MOST_GUARDS):
            if guard.words != own:
                words += [", but ", Code(call), " takes only ", *guard.words]
        default = [" Its default is ", as_json(self.schema["default"]), "."] if "default" in self.schema else []
        return [*words, ".", *default]

    def value(self) -> Json:
        if self.is_text:
            return self.typed
        try:
            return jsontext.read(self.typed)
        except ValueError:
            fix = "Write digits only, such as 1250." if self.is_number else "Write JSON, with text in double quotes."
            raise Refusal("invalid_input", f"Input {quoted(self.name)} can't be read.", fix) from None


def input_fields(plan: Plan, form: QueryDict) -> list[InputField]:
    """The fields that are still open: none of a draft, and none that the approval has fixed."""
    document = frozen_at(plan.digest).document if plan.digest else None
    if not document or not document.nodes[Graph(document).entry].get("fields"):
        return []
    program, fixed = program_at(plan.digest), approval_of(plan).input if plan.state == State.EXECUTABLE else {}
    return [
        InputField(
            name,
            schema if isinstance(schema, dict) else {},
            list(program.input_limits.guards_on(name)),
            form.get(control_for(name), ""),
        )
        for name, schema in fields_of(program).items()
        if name not in fixed
    ]


def with_earlier_input(fields: list[InputField], earlier: JsonObject) -> list[InputField]:
    """Fills the form in with the input of an earlier run. A text that a browser would change is left out."""

    def filled(field: InputField, value: Json) -> InputField:
        text = value if field.is_text else json.dumps(value, ensure_ascii=bool(field.options))
        return replace(field, typed=text) if isinstance(text, str) and not {"\r", "\0"} & set(text) else field

    return [filled(field, earlier[field.name]) if field.name in earlier else field for field in fields]


def typed_input(plan: Plan, form: QueryDict, *, is_whole: bool) -> JsonObject:
    """The input that was typed. An empty box is left out; with `is_whole`, a text with no default becomes empty."""
    given = {
        field.name: field.value()
        for field in input_fields(plan, form)
        if field.typed or (is_whole and field.is_text and "default" not in field.schema)
    }
    jsontext.ensure_json(given, "invalid_input")
    return given
