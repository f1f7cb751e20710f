"""The form for a run's input, made from the entry's fields. Numbers are typed as text, so each digit is kept."""

from dataclasses import dataclass

from django.http import QueryDict

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import quoted
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.graph import Graph
from plangate.review.core.bounds import bound
from plangate.review.core.phrases import Phrase, written


@dataclass(frozen=True, slots=True)
class InputField:
    name: str
    control: str
    """Its name in the form. The field's own may hold characters that a browser would change."""
    schema: JsonObject
    typed: str

    @property
    def choices(self) -> list[Json]:
        found: list[Json] = self.schema.get("enum", [True, False] if self.schema.get("type") == "boolean" else [])
        return found

    @property
    def options(self) -> list[tuple[str, str]]:
        return [(str(number), written(choice)) for number, choice in enumerate(self.choices)]

    @property
    def is_text(self) -> bool:
        return self.schema.get("type") == "string"

    @property
    def is_number(self) -> bool:
        return self.schema.get("type") in ("integer", "number")

    @property
    def is_given(self) -> bool:
        """An empty box stands for the default, or for an empty text where there is none."""
        return bool(self.typed) or (self.is_text and not self.choices and "default" not in self.schema)

    @property
    def hint(self) -> Phrase:
        how = "" if self.choices or self.is_text or self.is_number else ", written as JSON"
        otherwise = [" Left empty, it is ", written(self.schema["default"]), "."] if "default" in self.schema else []
        return ["It may be ", *bound(self.schema).words, f"{how}.", *otherwise]

    def value(self) -> Json:
        if self.is_text and not self.choices:
            return self.typed.replace("\r\n", "\n")
        try:
            return self.choices[int(self.typed)] if self.choices else jsontext.read(self.typed)
        except (ValueError, IndexError):
            fix = "Write digits only, such as 1250." if self.is_number else "Write JSON, with text in double quotes."
            raise Refusal("invalid_input", f"Input {quoted(self.name)} can't be read.", fix) from None


def input_fields(frozen: Frozen, form: QueryDict) -> list[InputField]:
    fields = frozen.definition(Graph(frozen.document).entry).get("fields", {})
    return [
        InputField(name, f"input-{number}", schema if isinstance(schema, dict) else {}, form.get(f"input-{number}", ""))
        for number, (name, schema) in enumerate(fields.items())
    ]


def given_input(frozen: Frozen, form: QueryDict) -> JsonObject:
    given = {field.name: field.value() for field in input_fields(frozen, form) if field.is_given}
    jsontext.ensure_json(given, "invalid_input")
    return given
