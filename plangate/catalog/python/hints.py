"""A function's parameters: their schema, and the conversion from JSON to the values that their hints name."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any

import msgspec
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, SchemaError, SchemaValidator, to_jsonable_python

from plangate.catalog.calls import with_handles
from plangate.catalog.entries import CallFailed
from plangate.catalog.python.hint_schemas import Format1Schema, HintSchema, Record
from plangate.catalog.results import simplified
from plangate.common.jsontext import Json, JsonObject, Path, encode, place
from plangate.common.schemas import schema_for
from plangate.common.subschemas import Subschemas
from plangate.toolkit import Artifact, CallContext

_Scalar = str | int | float | bool | None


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
        config: Any = None
        try:
            adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(_collector(named, function.__module__))
        except SchemaError:
            # Pydantic's own engine has no look-around. The schema matches each text first, with bounded work.
            config = ConfigDict(regex_engine="python-re")
            adapter = TypeAdapter(_collector(named, function.__module__), config=config)
        self._validator, self._hints = adapter.validator, HintSchema(adapter)
        self._closed_validator = None
        if self._hints.has_union:
            # Forbidding extra keys keeps a union from choosing a member that would drop some.
            self._closed_validator = SchemaValidator(_closed(adapter.core_schema), config, _use_prebuilt=False)
        self.schema = self._hints.definition
        self.format_1_schema: JsonObject = adapter.json_schema(schema_generator=Format1Schema)
        """What a plan of format 1 holds for these same hints."""
        self._subschemas, self._by_name = Subschemas.root(self.schema), self._hints.reads_by_name or None

    def convert(self, args: dict[str, Any]) -> Any:
        """The function's keyword arguments. The schema has judged the types, so pydantic need not be strict."""
        hints, given = self._hints, args
        try:
            if hints.conversions:
                args = _restored(args, with_handles(args), self._subschemas, hints, ())
            if self._closed_validator:
                try:
                    return _validated(self._closed_validator, args, hints, by_name=self._by_name)
                except ValidationError:
                    # Arguments that miss the schema were approved in format 1, which ignores unknown keys.
                    if not schema_for(self.schema).problem(with_handles(given)):
                        raise
            return self._validator.validate_python(args, strict=False, by_name=self._by_name)
        except ValidationError as error:
            raise CallFailed(_described(error.errors()[0]), "invalid_args") from None


def _closed(part: Any) -> Any:
    """A copy of a core schema, in which each class that would ignore an unknown key refuses it."""
    if type(part) in (list, tuple):
        return type(part)(map(_closed, part))
    if type(part) is not dict:
        return part
    copy = {key: _closed(inner) for key, inner in part.items()}
    if part.get("type") in ("model", "dataclass", "typed-dict") and "cls" in part:
        config = part.get("config", {})
        if (part.get("extra_behavior") or config.get("extra_fields_behavior")) != "allow":
            copy["config"] = config | {"extra_fields_behavior": "forbid"}
            copy.pop("extra_behavior", None)
    return copy


def _validated(validator: Any, value: Any, hints: HintSchema, **options: Any) -> Any:
    """Validates as JSON where it can. Pydantic needs JSON for `date | datetime`, and Python for `bytes | str`."""
    if bytes not in hints.conversions.values() and _is_json(value):
        return validator.validate_json(encode(value), strict=False, **options)
    return validator.validate_python(value, strict=False, **options)


def _restored(value: Any, json: Json, schema: Subschemas, hints: HintSchema, path: Path) -> Any:
    """Turns stored JSON back into the types that pydantic can't read from it. `json` has handles for Artifacts."""
    if not schema.parts:
        return value
    here = schema.of(json)
    if type(value) is dict:
        value = {key: _restored(part, json[key], here.at(key), hints, (*path, key)) for key, part in value.items()}
    elif type(value) is list:
        value = [_restored(part, json[n], here.at(n), hints, (*path, n)) for n, part in enumerate(value)]
    conversion = next((hints.conversions[id(part)] for part in here.parts if id(part) in hints.conversions), None)
    if isinstance(conversion, Record) and type(value) is dict:
        return _fields(value, conversion, hints, path)
    if conversion is bytes and isinstance(value, Artifact):
        return value.read_bytes()
    if conversion is dict and type(value) is dict:
        return {_key(key): part for key, part in value.items()}
    if isinstance(conversion, type) and issubclass(conversion, Enum):
        return next((member for member in conversion if to_jsonable_python(member) == json), value)
    return value


def _is_json(value: object) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(part) for key, part in value.items())
    return all(map(_is_json, value)) if type(value) is list else value is None or type(value) in (str, int, float, bool)


def _key(text: str) -> object:
    try:
        return msgspec.json.decode(text, type=_Scalar | tuple[_Scalar, ...])
    except msgspec.DecodeError:
        return text


def _fields(given: dict[str, Any], record: Record, hints: HintSchema, path: Path) -> dict[str, Any]:
    """A record's fields under the keys that pydantic reads. Computed ones are checked, and left out."""
    fields = {record.renames.get(key, key): part for key, part in given.items() if key not in record.computed}
    if computed := [key for key in record.computed if key in given]:
        with suppress(ValidationError):  # the conversion as a whole reports it, with its place
            made: Any = simplified(_validated(_adapter(record.cls), fields, hints))
            for key in computed:
                if key in made and not _is_stored_as(made[key], given[key]):
                    message = f"{place((*path, key))} is computed from the other fields, which give another value."
                    raise CallFailed(message, "invalid_args")
    return fields


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _is_stored_as(value: Any, stored: Any) -> bool:
    """Whether `stored` is what `value` becomes when it is stored as a result."""
    if isinstance(value, bytes):
        return isinstance(stored, Artifact) and stored.read_bytes() == value
    if type(value) is dict:
        if type(stored) is dict and stored.keys() == value.keys():
            stored = {key: stored[key] for key in value}  # a constant's keys have been sorted
        return type(stored) is dict and _is_stored_as(list(value.values()), list(stored.values()))
    if type(value) is list:
        return type(stored) is list and len(value) == len(stored) and all(map(_is_stored_as, value, stored))
    if value is None or type(value) in (str, int, float, bool):
        return bool(value == stored)
    return _is_stored_as(simplified(value), stored)


def _takes_context(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return parameter.name == "ctx"
    return parameter.annotation in (CallContext, CallContext | None)


def _collector(parameters: list[inspect.Parameter], module: str) -> Any:
    """A function that only returns its arguments, so that pydantic can check them without calling the tool."""

    def collect(**arguments: Any) -> dict[str, Any]:
        return arguments

    collect.__module__ = module  # where pydantic looks up a quoted name, as in `list["Line"]`
    collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collect.__annotations__ = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    return collect


def _described(error: ErrorDetails) -> str:
    if isinstance(error["input"], dict) and "$artifact" in error["input"]:
        return f"{error['loc'][0]}: no earlier node on this route returned that artifact."
    return f"{'.'.join(map(str, error['loc']))}: {error['msg']}."
