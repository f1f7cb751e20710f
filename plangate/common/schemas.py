"""JSON Schema, as plans may use it: nothing is fetched, and no pattern can take exponential time."""

import jsonschema_rs

from plangate.common.jsontext import Json, place
from plangate.common.wording import shortened

_PATTERN_RULE = " (patterns have no look-around, no back-references and no huge repeats)"


class InvalidSchema(ValueError):
    pass


class Schema:
    def __init__(self, definition: Json) -> None:
        if not isinstance(definition, dict | bool):
            raise InvalidSchema("a schema is an object, or `true`")
        try:
            self._validator = jsonschema_rs.validator_for(
                definition, offline=True, validate_formats=True, pattern_options=jsonschema_rs.RegexOptions()
            )
        except jsonschema_rs.ValidationError as error:
            raise InvalidSchema(_described(error) + _PATTERN_RULE * error.message.endswith('"regex"')) from error
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise InvalidSchema(shortened(str(error))) from error

    def problem(self, value: Json) -> str | None:
        """The first thing wrong with the value, and where in it. None if it fits."""
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return _described(error)
        return None


def _described(error: jsonschema_rs.ValidationError) -> str:
    return shortened(f"{place(error.instance_path)}: {error.message}" if error.instance_path else error.message)
