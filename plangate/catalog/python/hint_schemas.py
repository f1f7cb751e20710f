"""The argument schema for type hints. It admits no key that pydantic would drop, and all that a tool can return."""

import dataclasses
from dataclasses import dataclass, field
from enum import Enum, Flag
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_jsonable_python

from plangate.catalog.core.facts import MADE_BY_THE_TOOL
from plangate.common.jsontext import Json, JsonObject, encode
from plangate.toolkit import Artifact

_NOTE = "x-plangate-note"
"""A temporary key on a part of the schema, which holds an index into `HintSchema._notes`."""
_ARTIFACT = {
    "description": "An artifact that an earlier node returned.",
    "type": "object",
    "properties": {"$artifact": {"type": "object"}},
    "required": ["$artifact"],
}
_AS_RETURNED = {"title": "as a result names them"}
_HIDDEN_SECRET = "**********"
# What Python writes and the formats of JSON Schema don't allow: no time zone, a sign or a fraction, a bare bracket.
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?"
_ALSO_WRITTEN = {
    "date-time": rf"^\d{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])T{_TIME}$",
    "time": f"^{_TIME}$",
    "duration": r"^-?P(\d+Y)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?$",
    "uri": r"^[A-Za-z][A-Za-z0-9+.-]*://\S+$",
}


@dataclass(frozen=True, slots=True)
class Record:
    """How to read an object for a model, a dataclass or a TypedDict."""

    cls: type | None
    renames: dict[str, str] = field(default_factory=dict)
    """From the key that a result has, to the key that pydantic reads."""
    computed: tuple[str, ...] = ()
    """Keys that a result has, and that the class works out for itself."""


Conversion = Record | type[bytes] | type[Enum] | type[dict[Any, Any]]
"""What a value must be made into before pydantic can read it. `dict` is one whose keys are written as JSON."""


class Format1Schema(GenerateJsonSchema):
    """Pydantic's own schema. Plans of format 1 were frozen with it."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return dict(_ARTIFACT) if schema["cls"] is Artifact else super().dataclass_schema(schema)


@dataclass(frozen=True, slots=True)
class _Fields:
    cls: type | None
    in_results: dict[str, str]
    """Each field's key in a result, by its key in the schema."""
    computed: tuple[str, ...]
    other_keys: set[str]
    """Every key under which pydantic might look for one of the fields."""


class HintSchema(Format1Schema):
    """Writes a tool's argument schema, and notes which parts need a conversion before pydantic reads them."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        super().__init__()
        self.conversions: dict[int, Conversion] = {}
        """By the `id` of a part of `definition`."""
        self.has_union = self.reads_by_name = False
        # Pydantic copies the parts as it goes, and a class may edit its own. So they are finished afterwards.
        self._notes: list[_Fields | Conversion] = []
        self.definition: JsonObject = self.generate(adapter.core_schema)
        self._finish(self.definition)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return self._record(super().model_schema(schema), schema, schema["cls"])

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        written = super().dataclass_schema(schema)
        return written if schema["cls"] is Artifact else self._record(written, schema, schema["cls"])

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return self._record(super().typed_dict_schema(schema), schema, None)

    def union_schema(self, schema: core_schema.UnionSchema) -> JsonSchemaValue:
        self.has_union = True
        return super().union_schema(schema)

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        written, keys = super().dict_schema(schema), schema.get("keys_schema", {"type": "any"})
        if keys["type"] == "int":  # "1" and "01" would become one key
            return written | {"propertyNames": {"pattern": r"^(0|-?[1-9]\d*)$"}}
        choices = to_jsonable_python(keys.get("members") or keys.get("expected") or [])
        if choices and not any(isinstance(choice, str) for choice in choices):
            return self._noted(written | {"propertyNames": {"enum": [encode(c).decode() for c in choices]}}, dict)
        return self._noted(written, dict) if keys["type"] == "tuple" else written

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        written, factory = super().default_schema(schema), schema.get("default_factory")
        if factory is None or factory in (list, dict, set, frozenset, tuple):
            return written
        # It is not called: a time or a new id would change the schema at every start.
        is_own_class = factory is schema["schema"].get("cls")
        return {**written, "default": {}} if is_own_class else {**written, MADE_BY_THE_TOOL: True}

    def bytes_schema(self, schema: core_schema.BytesSchema) -> JsonSchemaValue:
        return {"anyOf": [super().bytes_schema(schema), self._noted(_ARTIFACT, bytes)]}

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        written, cls = super().enum_schema(schema), schema["cls"]
        if issubclass(cls, Flag):
            members = ", ".join(f"{member.value} ({member.name})" for member in cls)
            return {"title": cls.__name__, "description": f"A sum of {members}.", "type": "integer", "minimum": 0}
        is_json = all(type(member.value) in (str, int, float, bool) for member in schema["members"])
        return written if is_json else self._noted(written, cls)

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        written = super().datetime_schema(schema)
        return written if schema.get("tz_constraint") == "aware" else _widened(written)

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return _widened(super().time_schema(schema))

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        return _widened(super().timedelta_schema(schema))

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        return _widened(super().url_schema(schema))

    def _noted(self, written: JsonSchemaValue, note: _Fields | Conversion) -> JsonSchemaValue:
        if note not in self._notes:
            self._notes.append(note)
        return written | {_NOTE: self._notes.index(note)}

    def _record(self, written: JsonSchemaValue, schema: Any, cls: type | None) -> JsonSchemaValue:
        if schema.get("root_model") or "properties" not in written:
            return written
        config, inner = schema.get("config", {}), schema
        while inner["type"] not in ("model-fields", "dataclass-args", "typed-dict"):
            if not (inner := inner.get("schema")):
                return written
        is_dataclass = dataclasses.is_dataclass(cls)
        fields = {each["name"]: each for each in inner["fields"]} if is_dataclass else inner["fields"]
        by_alias = bool(cls and not is_dataclass and config.get("serialize_by_alias"))
        if cls and is_dataclass:
            computed = [each.name for each in dataclasses.fields(cls) if not each.init]
        else:
            computed = [
                (by_alias and each.get("alias")) or each["property_name"] for each in inner.get("computed_fields", ())
            ]
        in_results, other_keys, excluded = {}, set(fields), []
        for name, each in fields.items():
            aliases = _aliases(each) if config.get("validate_by_alias", True) else []
            key = next((path[0] for path in aliases if len(path) == 1), name)
            self.reads_by_name |= bool(aliases) and [key] not in aliases
            other_keys.update(path[0] for path in aliases)
            if each.get("serialization_exclude") and key in written["properties"]:
                excluded.append(key)
            if name not in computed:
                in_results[key] = (by_alias and each.get("serialization_alias")) or name
        if excluded:
            # A result lacks such a field, so its default would silently replace the value that was returned.
            written = written | {"required": list(dict.fromkeys([*written.get("required", ()), *excluded]))}
        return self._noted(written, _Fields(cls, in_results, tuple(computed), other_keys))

    def _finish(self, part: Json) -> None:
        for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
            self._finish(inner)
        if not isinstance(part, dict):
            return
        if part.get("format") == "password":
            # A result holds only these stars in place of a SecretStr.
            part["not"] = {"const": _HIDDEN_SECRET}
        if _NOTE in part:
            note = self._notes[part.pop(_NOTE)]
            if isinstance(note, _Fields):
                self._finish_record(part, note)
            else:
                self.conversions[id(part)] = note

    def _finish_record(self, part: JsonObject, fields: _Fields) -> None:
        """Writes an object's properties. They may be named as in a result or by their aliases, but not by a mix."""
        is_open = part.setdefault("additionalProperties", False) is not False
        described, required, spelled = part.pop("properties"), part.pop("required", []), fields.in_results
        # An open model would take a field's other name for an extra key, and give the field its default.
        barred = dict.fromkeys(sorted(fields.other_keys | set(spelled.values())), False) if is_open else {}

        def spelling(keys: dict[str, str], more: JsonObject) -> JsonObject:
            properties = barred | {keys[key]: described.get(key, True) for key in keys} | more
            needed = [keys.get(key, key) for key in required if key not in fields.computed]
            return {"properties": properties} | ({"required": needed} if needed else {})

        computed = {"readOnly": True, "description": "Computed. If it is given, it must be what the other fields give."}
        as_returned = spelling(spelled, dict.fromkeys(fields.computed, computed))
        renames = {returned: key for key, returned in spelled.items() if returned != key}
        if renames:
            shared = {keyword: part.pop(keyword) for keyword in ("type", "additionalProperties") if keyword in part}
            options = [shared | spelling({key: key for key in spelled}, {}), shared | as_returned | _AS_RETURNED]
            # Where one field's alias is another's name, an object that fits both spellings has two meanings.
            part["oneOf" if renames.keys() & spelled.keys() else "anyOf"] = options
            part = options[1]
        else:
            part |= as_returned
        if renames or fields.computed:
            self.conversions[id(part)] = Record(fields.cls, renames, fields.computed)


def _aliases(described: Any) -> list[list[Any]]:
    """The paths at which pydantic looks for a field, from its core schema."""
    alias = described.get("validation_alias")
    if not alias:
        return []
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def _widened(written: JsonSchemaValue) -> JsonSchemaValue:
    """Lets a format also accept what Python writes for it."""
    if name := written.pop("format", None):
        written["anyOf"] = [{"format": name}, {"pattern": _ALSO_WRITTEN[name]}]
    return written
