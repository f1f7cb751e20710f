"""Checks values against a JSON Schema. Nothing is fetched, and the work that a pattern may take is bounded."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import jsonschema_rs
from jsonschema_rs import FancyRegexOptions, RegexOptions, ValidationError, ValidationErrorKind

from plangate.common.caches import holds_content
from plangate.common.jsontext import Json, decode, encode, place
from plangate.common.wording import shortened

_Patterns: TypeAlias = RegexOptions | FancyRegexOptions

_LINEAR_RULE = " (patterns have no look-around, no back-references and no huge repeats)"
_PATTERN_WORK = 2**28
"""Backtracking steps times the value's size, since each step may scan the text again. It is under a second."""
_MOST_BACKTRACKS = 2**17
# An escape and a character class are matched only to be passed over.
_POSITIVE_LOOK_AROUND = re.compile(r"\\.|\[(?:\\.|[^]\\])*]|(\(\?<?=)", re.DOTALL)
_ONE_BACKTRACK = r"(?!\b\B)"
"""It matches everywhere, and costs one backtracking step."""

UNKNOWN = "(decided during the run)"
"""Stands for the parts of a value that are not known yet."""
_ABOUT_SHAPE = {"type", "required", "additionalProperties", "falseSchema", "minItems", "maxItems"}
_CONDITIONAL = {"then", "else"}


class InvalidSchema(ValueError):
    pass


class Schema:
    def __init__(self, definition: Json, *, look_around: bool = True) -> None:
        """Without `look_around`, only patterns that match in linear time are accepted."""
        if not isinstance(definition, dict | bool):
            raise InvalidSchema("a schema is an object, or `true`")
        self.definition = definition
        self._linear: jsonschema_rs.Validator | None = None
        self._backtracking: dict[int, jsonschema_rs.Validator] = {}
        try:
            self._linear = _validator(definition, RegexOptions())
        except InvalidSchema as error:
            if not look_around:
                raise InvalidSchema(str(error) + _LINEAR_RULE * str(error).endswith('"regex"')) from error
            self._validator_for(None)

    def problem(self, value: Json) -> str | None:
        """The first thing wrong with the value, and where in it. None if it fits."""
        try:
            (self._linear or self._validator_for(value)).validate(value)
        except ValidationError as error:
            return _described(error)
        return None

    def problem_so_far(self, value: Json) -> str | None:
        """The first thing that is wrong with the value whatever its UNKNOWN parts turn out to be."""
        errors = (self._linear or self._validator_for(value)).iter_errors(value)
        return next((_described(error, _is_certain) for error in errors if _is_certain(error)), None)

    def _validator_for(self, value: Json) -> jsonschema_rs.Validator:
        limit = min(_PATTERN_WORK >> len(encode(value)).bit_length(), _MOST_BACKTRACKS) or 1
        if limit not in self._backtracking:
            self._backtracking[limit] = _validator(_metered(self.definition), FancyRegexOptions(backtrack_limit=limit))
        return self._backtracking[limit]


def _metered(schema: Json) -> Json:
    """Makes each positive look-around count as a step. Otherwise one in a repeat could scan the text without limit."""
    if isinstance(schema, list):
        return list(map(_metered, schema))
    if not isinstance(schema, dict):
        return schema
    metered = {key: part if key in ("const", "enum") else _metered(part) for key, part in schema.items()}
    if isinstance(pattern := schema.get("pattern"), str):
        metered["pattern"] = _POSITIVE_LOOK_AROUND.sub(lambda each: _ONE_BACKTRACK * bool(each[1]) + each[0], pattern)
    return metered


def schema_for(definition: Json) -> Schema:
    """As `Schema`, but compiled once for all who ask."""
    return _compiled(encode(definition))


@holds_content
@lru_cache(maxsize=1024)
def _compiled(definition: bytes) -> Schema:
    return Schema(decode(definition))


def _validator(definition: Json, patterns: _Patterns) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(definition, offline=True, validate_formats=True, pattern_options=patterns)
    except ValidationError as error:
        raise InvalidSchema(_described(error)) from error
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidSchema(shortened(str(error))) from error


def _is_certain(error: ValidationError) -> bool:
    if error.instance == UNKNOWN or _CONDITIONAL.intersection(error.evaluation_path):
        return False
    if options := _faults_by_option(error):
        return all(any(map(_is_certain, faults)) for faults in options)
    return error.kind.name in _ABOUT_SHAPE or not isinstance(error.instance, dict | list)


def _faults_by_option(error: ValidationError) -> list[list[ValidationError]]:
    fits_none = isinstance(error.kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid)
    return error.kind.context if fits_none else []  # type: ignore[attr-defined]


def _described(error: ValidationError, counts: Callable[[ValidationError], bool] | None = None) -> str:
    error = _cause(error, counts)
    is_too_costly = isinstance(error.kind, ValidationErrorKind.BacktrackLimitExceeded)
    message = "matching it against its pattern takes too much work" if is_too_costly else error.message
    message = message.replace(_ONE_BACKTRACK, "")
    return shortened(f"{place(error.instance_path)}: {message}" if error.instance_path else message)


def _cause(error: ValidationError, counts: Callable[[ValidationError], bool] | None) -> ValidationError:
    """Where a value fits none of several options, the fault under the option that it comes closest to."""

    def fails_at_once(fault: ValidationError) -> bool:
        depth = len(fault.instance_path) - len(error.instance_path)
        return (fault.kind.name, depth) in (("type", 0), ("const", 1))

    options = [list(filter(counts, faults)) for faults in _faults_by_option(error)]
    near = [faults for faults in options if faults and not any(map(fails_at_once, faults))]
    return _cause(min(near, key=len)[0], counts) if near else error
