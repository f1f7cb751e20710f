"""Builds JSON from libyaml's events, and notes where each part was written."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, cast

import yaml

from plangate.common.errors import Refusal
from plangate.common.jsontext import Json
from plangate.common.limits import MOST_DIGITS, NESTING, REQUEST, Limit
from plangate.common.wording import quoted

Position: TypeAlias = tuple[int, int]
"""A line and a column, both from 1."""

_MERGE_KEY = object()
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
# People put a space after the `#` of a comment, and none in "order #1042" or "#general".
_UNINTENDED_COMMENT = re.compile(r"(?:[ \t]+(?=#[^\s#])| (?=# \d))(#[^\r\n]*)")
_BYTES_PER_PART = 16
_PARTS = Limit("yaml_parts", 1_500_000, "keys, values and ends of lists or mappings", "Write it as JSON.")
_KEYWORDS: dict[str, Json] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<zeros>[-+]?0[0-9]++(?:\.[0-9]*+)?)"
    r"|(?P<integer>[-+]?[0-9]++|0o[0-7]++|0x[0-9a-fA-F]++)"
    r"|(?P<fraction>[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)


def refusal_at(position: Position, refusal: Refusal) -> Refusal:
    line, column = position
    message = f"Line {line}, column {column}: {refusal.message}"
    return Refusal(refusal.code, message, refusal.fix, **refusal.details, line=line, column=column)


def unreadable(position: Position, problem: str, fix: str) -> Refusal:
    return refusal_at(position, Refusal("invalid_document", f"{problem}.", fix))


def position_of(mark: Any) -> Position:
    return mark.line + 1, mark.column + 1


class CutText(NamedTuple):
    """An unquoted value that ends at a ` #` which does not look like the start of a comment."""

    path: list[str | int]
    line: int
    lost: str


@dataclass(slots=True)
class _OpenContainer:
    """A list or mapping whose end is still to come."""

    start: Any
    value: Any
    size_before: int
    positions: dict[Any, Position] = field(default_factory=dict)
    key: Any = None
    key_end: int = 0


class YamlReader:
    """Reads one YAML document into `value`."""

    def __init__(self, text: str) -> None:
        self.value: Json = None
        self.positions: dict[int, dict[Any, Position]] = {}
        """By the `id` of a list or dict, the position of each index or key."""
        self.cut_texts: list[CutText] = []
        self._text = text
        self._open: list[_OpenContainer] = []
        self._anchors: dict[str, tuple[Json, int]] = {}
        self._size = self._copied = self._documents = 0
        # libyaml counts its events far faster than they can be taken. No character makes more than three.
        if 3 * len(text) > _PARTS.most and cast(Any, yaml.CBaseLoader(text)).raw_parse() > _PARTS.most:
            raise refusal_at((1, 1), _PARTS.refusal("The YAML"))
        for event in iter(yaml.CBaseLoader(text).get_event, None):
            self._handle(event)

    def _handle(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            self._add(event, self._scalar(event), self._size, len(event.value))
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if event.tag:
                raise _tag_error(event)
            if len(self._open) == NESTING.most:
                raise refusal_at(position_of(event.start_mark), NESTING.refusal("The document"))
            self._open.append(_OpenContainer(event, {} if kind is yaml.MappingStartEvent else [], self._size))
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed = self._open.pop()
            if _MERGE_KEY in closed.positions:
                self._merge(closed)
            self.positions[id(closed.value)] = closed.positions
            self._add(closed.start, closed.value, closed.size_before)
        elif kind is yaml.AliasEvent:
            self._alias(event)
        elif kind is yaml.DocumentStartEvent:
            self._documents += 1
            if self._documents > 1:
                raise _error(event, "a second document begins here", "Keep one plan in a file, and remove this `---`.")

    def _scalar(self, event: Any) -> Json:
        if event.tag and event.tag not in _TEXT_TAGS:
            raise _tag_error(event)
        if event.style or event.tag:
            return event.value
        if cut := _UNINTENDED_COMMENT.match(self._text, event.end_mark.index):
            path = [len(each.value) if type(each.value) is list else each.key for each in self._open]
            steps = [step for step in path if isinstance(step, str | int)]
            self.cut_texts.append(CutText(steps, position_of(event.end_mark)[0], cut[1].rstrip()))
        try:
            return plain_value(event.value)
        except ValueError as error:
            raise _error(event, str(error), "Put it in quotes if it is text, or write it as a plain number.") from None

    def _alias(self, event: Any) -> None:
        if event.anchor not in self._anchors:
            problem = f"{quoted('*' + event.anchor)} names no anchor that ends before it"
            raise _error(event, problem, "Define it earlier with `&name`, or put the text in quotes.")
        value, size = self._anchors[event.anchor]
        self._copied += size
        if self._copied > REQUEST.most:
            raise refusal_at(position_of(event.start_mark), REQUEST.refusal("What the aliases repeat"))
        self._add(event, value, self._size, size)

    def _add(self, event: Any, value: Json, size_before: int, size: int = 0) -> None:
        self._size += size + _BYTES_PER_PART
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        if not self._open:
            self.value = value
            return
        parent = self._open[-1]
        if type(parent.value) is list:
            parent.positions[len(parent.value)] = position_of(event.start_mark)
            parent.value.append(value)
        elif parent.key is None:
            _begin_entry(parent, event, value)
        else:
            if value is None and ":" not in self._text[parent.key_end : event.start_mark.index]:
                fix = "Put quotes around text or an expression that holds a comma or begins with `{`."
                raise unreadable(parent.positions[parent.key], f"{quoted(str(parent.key))} is a key with no value", fix)
            parent.value[parent.key] = value
            parent.key = None

    def _merge(self, mapping: _OpenContainer) -> None:
        merged = mapping.value.pop(_MERGE_KEY)
        for other in merged if type(merged) is list else [merged]:
            if type(other) is not dict:
                raise unreadable(mapping.positions[_MERGE_KEY], "`<<` merges only mappings", "Write `<<: *name`.")
            for key, value in other.items():
                mapping.value.setdefault(key, value)
                mapping.positions.setdefault(key, self.positions[id(other)][key])


def _begin_entry(mapping: _OpenContainer, event: Any, key: Any) -> None:
    if type(key) is not str:
        raise _error(event, "this key is not text", 'Put it in quotes. An expression is written `{$expr: "…"}`.')
    name = _MERGE_KEY if key == "<<" and type(event) is yaml.ScalarEvent and not (event.style or event.tag) else key
    if name in mapping.positions:
        problem = f"the key {quoted(key)} is written twice, first on line {mapping.positions[name][0]}"
        raise _error(event, problem, "Keep one of the two, or rename the other.")
    mapping.positions[name] = position_of(event.start_mark)
    mapping.key, mapping.key_end = name, event.end_mark.index


def _tag_error(event: Any) -> Refusal:
    return _error(event, f"plans have no use for the tag {quoted(event.tag)}", "Remove it, or put the text in quotes.")


def _error(event: Any, problem: str, fix: str) -> Refusal:
    return unreadable(position_of(event.start_mark), problem, fix)


def plain_value(text: str) -> Json:
    """What unquoted text means by YAML 1.2's core schema, in which `no`, `1:30` and `2031-05-04` stay text.

    Raises ValueError where JSON has no such value, or where YAML readers would disagree.
    """
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    match number.lastgroup:
        case "zeros":
            raise ValueError(f"{quoted(text)} begins with a zero, so it could be text, decimal or octal")
        case "integer" if len(text.lstrip("+-")) > MOST_DIGITS:
            raise ValueError(f"the integer has more than {MOST_DIGITS:,} digits")
        case "integer":
            return int(text, 0)
        case "fraction":
            return float(text)
    raise ValueError(f"{quoted(text)} is not a finite number")
