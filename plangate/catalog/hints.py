"""From a function's type hints to its argument schema, and from JSON to the values that the hints name."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from plangate.catalog.entries import CallFailed
from plangate.common.jsontext import JsonObject
from plangate.toolkit import Artifact, CallContext


class _SchemaWriter(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        if schema["cls"] is not Artifact:
            return super().dataclass_schema(schema)
        return {
            "description": "An artifact that an earlier node returned.",
            "type": "object",
            "properties": {"$artifact": {"type": "object"}},
            "required": ["$artifact"],
        }


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.context: str | None = None
        """The parameter that takes the `CallContext`."""
        named = []
        for parameter in inspect.signature(function, eval_str=True).parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the parameter `{parameter}` can't be given by name")
            if _takes_context(parameter):
                self.context = parameter.name
            else:
                named.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
        self._adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(_collector(named))
        self.schema: JsonObject = self._adapter.json_schema(schema_generator=_SchemaWriter)

    def convert(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            # The schema has already judged the types. What is left is to read a date or an enum from its JSON form.
            converted: dict[str, Any] = self._adapter.validator.validate_python(args, strict=False)
        except ValidationError as error:
            raise CallFailed(_described(error.errors()[0]), "invalid_args") from None
        return converted


def _takes_context(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return parameter.name == "ctx"
    return parameter.annotation in (CallContext, CallContext | None)


def _collector(parameters: list[inspect.Parameter]) -> Any:
    """A function that only returns its arguments, so that pydantic can check them without calling the tool."""

    def collect(**arguments: Any) -> dict[str, Any]:
        return arguments

    collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collect.__annotations__ = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    return collect


def _described(error: ErrorDetails) -> str:
    if isinstance(error["input"], dict) and "$artifact" in error["input"]:
        return f"{error['loc'][0]}: no earlier node on this route returned that artifact."
    return f"{'.'.join(map(str, error['loc']))}: {error['msg']}."
