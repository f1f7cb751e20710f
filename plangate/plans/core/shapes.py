"""Reads the outer shape of documents and ops, and says where it is wrong."""

import re
from typing import Any

import msgspec

from plangate.common.jsontext import Json, Path, malformed

_PROBLEM_CHARACTERS = 200
_ERROR = re.compile(r"(?P<problem>.*?)(?: - at `\$(?P<place>[\w.\[\]]*)`)?", re.DOTALL)
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


def shaped(value: Json, shape: Any, at: Path, fix: str) -> Any:
    """The value as an instance of `shape`. msgspec tells the place of a mistake only inside its message."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        found = _ERROR.fullmatch(str(error))
        assert found
        problem = found["problem"]
        path = [*at, *(int(step) if step.isdigit() else step for step in re.findall(r"\w+", found["place"] or ""))]
        if unknown := _UNKNOWN_FIELD.fullmatch(problem):
            problem, path = "there is no such field", [*path, unknown[1]]
        problem = problem[0].lower() + problem[1:_PROBLEM_CHARACTERS]
        raise malformed("invalid_document", path, problem, fix) from None
