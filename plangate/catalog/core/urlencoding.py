"""Writes an argument as part of a URL or a form, and refuses a value that would not arrive as it was approved."""

from collections.abc import Iterator
from decimal import Decimal

from plangate.catalog.core.facts import Place, ToolFacts
from plangate.common import jsontext
from plangate.common.jsontext import Json
from plangate.common.wording import quoted


class NotEncodable(ValueError):
    """A URL or a form can't carry the value."""


def fields_of(tool: ToolFacts, name: str, value: Json) -> list[tuple[str, str]]:
    """The names and texts that stand for one of the tool's `places`, not yet escaped."""
    assert tool.places
    if value is None and _may_be_left_out(tool, name):
        return []
    return list(_fields(tool.places[name], name, value))


def _may_be_left_out(tool: ToolFacts, name: str) -> bool:
    """Whether null omits the argument. Only in a read, since a write with no filter may act on everything."""
    schema = tool.args_schema
    return tool.effect == "read" and name not in schema["required"] and "default" not in schema["properties"][name]


def _fields(place: Place, name: str, value: Json) -> Iterator[tuple[str, str]]:
    if place == "form" and value and isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str) and (not key or "[" in key or "]" in key):
                raise NotEncodable(f"a key of {quoted(name)} goes in a form, so it can't be empty or hold a bracket")
            yield from _fields(place, f"{name}[{key}]", part)
    elif place == "query" and value and isinstance(value, list):
        yield from ((name, _text(place, f"{name}[{index}]", each)) for index, each in enumerate(value))
    else:
        yield name, _text(place, name, value)


def _text(place: Place, name: str, value: Json) -> str:
    if value is None or isinstance(value, dict | list):
        kind = "list" if isinstance(value, list) else "object"
        what = "null" if value is None else f"a nested {kind}" if value else f"an empty {kind}"
        raise NotEncodable(f"{quoted(name)} is {what}, which {'a form' if place == 'form' else 'a URL'} can't express")
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}"  # Few servers read an exponent.
    text = value if isinstance(value, str) else jsontext.encode(value).decode()
    # Escaping a slash is not enough: many servers decode the path before they route it.
    if place == "path" and (text in ("", ".", "..") or "/" in text or "\\" in text):
        raise NotEncodable(
            f"{quoted(name)} is part of the URL's path, so it can't be empty, `.` or `..`, or hold a slash"
        )
    return text
