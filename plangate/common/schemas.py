"""JSON Schema, as plans may use it: nothing is fetched, and no pattern can take exponential time."""

import jsonschema_rs

from plangate.common.jsontext import Json

_MESSAGE_CHARACTERS = 300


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
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise InvalidSchema(_shortened(getattr(error, "message", str(error)))) from error

    def problem(self, value: Json) -> str | None:
        """What is wrong with the value, and where in it. None if it fits."""
        if self._validator.is_valid(value):
            return None
        error = next(self._validator.iter_errors(value))
        place = ".".join(map(str, error.instance_path))
        return _shortened(f"{place}: {error.message}" if place else error.message)


def _shortened(message: str) -> str:
    """A message quotes the value, which can be huge; the cause is at its end."""
    half = _MESSAGE_CHARACTERS // 2
    return message if len(message) <= _MESSAGE_CHARACTERS else f"{message[:half]} … {message[-half:]}"
