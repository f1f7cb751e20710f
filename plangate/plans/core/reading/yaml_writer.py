"""Writes YAML for people to edit. Library emitters either write hidden characters raw or escape all non-ASCII."""

import re
from collections.abc import Iterator

from plangate.common.hidden import first_hidden, reveal
from plangate.common.jsontext import Json, encode

_WIDTH = 100
_LONGEST_SIMPLE_KEY = 200
_PLAIN = re.compile(r"(?:[^\W\d]|\$)(?:[\w .$/>()*+=-]|:\w)*+(?<! )")
# With YAML 1.1's booleans, for the sake of other programs that read the file.
_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}


def to_yaml(value: Json) -> str:
    """The value as YAML, which `read_document` reads back unchanged."""
    lines = _block(value, "") if isinstance(value, dict | list) and value else [_scalar(value)]
    return "".join(f"{line}\n" for line in lines)


def _block(container: Json, indent: str) -> Iterator[str]:
    if isinstance(container, list):
        for element in container:
            yield from _entry(f"{indent}-", element, indent)
        return
    for key, value in container.items():
        written = _scalar(key)
        if len(written) > _LONGEST_SIMPLE_KEY:
            yield f"{indent}? {written}"
            written = ""
        yield from _entry(f"{indent}{written}:", value, indent)


def _entry(head: str, value: Json, indent: str) -> Iterator[str]:
    inner = f"{indent}  "
    if isinstance(value, str) and _fits_block_style(value):
        yield f"{head} |{'' if value.endswith(chr(10)) else '-'}"
        yield from (line and inner + line for line in value.removesuffix("\n").split("\n"))
    elif not (isinstance(value, dict | list) and value):
        yield f"{head} {_scalar(value)}"
    elif indent and (line := _flow(value, _WIDTH - len(head))):
        yield f"{head} {line}"
    else:
        lines = _block(value, inner)
        yield f"{head} {next(lines).removeprefix(inner)}" if head == f"{indent}-" else head
        yield from lines


def _flow(value: Json, room: int) -> str | None:
    """The value on one line, or None if it does not fit."""
    if not isinstance(value, dict | list):
        return written if len(written := _scalar(value)) <= room else None
    parts = []
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        label = f"{_scalar(key)}: " if isinstance(key, str) else ""
        room -= len(label) + 2
        if room < 0 or (line := _flow(part, room)) is None:
            return None
        room -= len(line)
        parts.append(label + line)
    return f"{{{', '.join(parts)}}}" if isinstance(value, dict) else f"[{', '.join(parts)}]"


def _fits_block_style(text: str) -> bool:
    """Whether the text has several lines, and no white space that a reader would have to guess at."""
    is_tidy = text.removesuffix("\n") == text.strip() and " \n" not in text and "\t" not in text
    return "\n" in text.strip() and is_tidy and not first_hidden(text)


def _scalar(value: Json) -> str:
    if isinstance(value, str) and not first_hidden(value):
        if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
            return value
        if '"' in value and not {"'", "\n", "\t"} & set(value):
            return f"'{value}'"
    return reveal(encode(value).decode())
