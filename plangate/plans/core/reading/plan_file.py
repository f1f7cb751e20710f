"""Reads a plan file in YAML or JSON, and finds the line and column of any part of it."""

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import IO

import yaml

from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, Path, ensure_json, place
from plangate.common.limits import NESTING, REQUEST
from plangate.common.wording import one_line, quoted
from plangate.plans.core.document import Document, parse_document
from plangate.plans.core.issues import Issue, advisory
from plangate.plans.core.reading.yaml_reader import CutText, Position, YamlReader, position_of, refusal_at, unreadable

# libyaml refuses most of these without a line, and takes U+0085, U+2028 and U+2029 for line breaks, as YAML 1.1 did.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_ONLY_IN_JSON = re.compile(rf"{_NEEDS_ESCAPE.pattern}|(?<=\\u)[dD](?=[89a-fA-F])")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_MAX_ISSUES = 50
_COMMON_CAUSES = (
    (r"^(```)", "this is a Markdown fence", "Remove the lines of backticks around the plan."),
    (r"^[ \t]*+(//)", "`//` begins no comment", "Remove it, or use `#`."),
    (r"(?:^|[:-])(\xa0)", "this is a no-break space (U+00A0)", "Type an ordinary space."),
)


def read_document(data: bytes | str | IO[bytes]) -> "PlanFile":
    """Parses a file. A refusal is `invalid_document` or `too_large`, with `line` and `column` if known."""
    return PlanFile(decoded(data))


def decoded(data: bytes | str | IO[bytes]) -> str:
    """A file's text, without its byte order mark."""
    if not isinstance(data, bytes | str):
        data = data.read(REQUEST.most + 1)  # just enough to tell that it is too large
    REQUEST.enforce(len(data), "The document")
    try:
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        raise unreadable(_end_of(before), "this is not UTF-8 or UTF-16 text", "Save the file as UTF-8.") from None
    return text.removeprefix("\ufeff")


class PlanFile:
    """A parsed plan file. `value` is its content as JSON."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.value: Json
        self.issues: list[Issue] = []
        """Issues that show only in the text, such as a value cut short by a `#`."""
        try:
            self.value = jsontext.read(text)
        except ValueError:
            self._reader = _read_yaml(text)
            self.value = self._reader.value
            self.issues = list(map(_cut_text, self._reader.cut_texts[:_MAX_ISSUES]))
        if self.value is None:
            raise unreadable((1, 1), "the document is empty", "Write a plan with `title`, `nodes` and `edges`.")
        try:
            ensure_json(self.value, "invalid_document")
        except Refusal as refusal:
            # Of a key written twice, the YAML reader names both lines, and `ensure_json` only the object.
            with suppress(yaml.YAMLError):
                YamlReader(_ONLY_IN_JSON.sub("0", text))
            raise self.located(refusal) from None

    def document(self) -> Document:
        """As `parse_document`, with the line in a refusal."""
        try:
            return parse_document(self.value)
        except Refusal as refusal:
            raise self.located(refusal) from None

    def located(self, refusal: Refusal) -> Refusal:
        """The refusal with a line and a column, if it names a `path` in this document."""
        return refusal_at(self.position(refusal.details["path"]), refusal) if "path" in refusal.details else refusal

    def position(self, path: Path) -> Position:
        """Where that key or element is written, or else the nearest one around it."""
        position, value = (1, 1), self._reader.value
        for step in path:
            inside = self._reader.positions.get(id(value), {}) if isinstance(value, dict | list) else {}
            if step not in inside:
                break
            position, value = inside[step], value[step]
        return position

    def position_of(self, issue: Issue) -> Position:
        if issue.edge in self._edge_numbers:
            return self.position(["edges", self._edge_numbers[issue.edge], *issue.within])
        return self.position(issue.within if issue.node is None else ["nodes", issue.node, *issue.within])

    @cached_property
    def _edge_numbers(self) -> dict[str | None, int]:
        return {edge.id: number for number, edge in enumerate(self.document().edges)}

    @cached_property
    def _reader(self) -> YamlReader:
        """The positions of a JSON file, found only when needed by reading it as YAML."""
        with suppress(Refusal):
            return _read_yaml(_ONLY_IN_JSON.sub("0", self._text))
        return YamlReader("")


def _cut_text(cut: CutText) -> Issue:
    message = f"On line {cut.line}, {quoted(cut.lost)} is read as a comment, so {place(cut.path)} ends before it."
    fix = "Put the whole text in quotes. If it is a comment, write a space and a word after the `#`."
    match cut.path:
        case ["nodes", str(node), *within]:
            return advisory("cut_text", message, fix, node).at(*within)
    return advisory("cut_text", message, fix).at(*cut.path)


def _read_yaml(text: str) -> YamlReader:
    if found := _NEEDS_ESCAPE.search(text):
        fix = f'Remove it, or write it inside double quotes as "{one_line(found[0])}".'
        raise unreadable(_end_of(text[: found.start()]), f"YAML can't hold U+{ord(found[0]):04X} as it is", fix)
    try:
        return YamlReader(text)
    except yaml.MarkedYAMLError as error:
        refusal = _syntax_error(text, error)
    except Refusal as of_the_reader:
        refusal = of_the_reader
    raise _common_cause(text, refusal.details["line"]) or refusal


def _common_cause(text: str, noticed_on: int) -> Refusal | None:
    """Looks for a frequent mistake that libyaml reports up to two lines late, and as something else."""
    first = max(noticed_on - 2, 1)
    for number, line in enumerate(_LINE_BREAK.split(text, noticed_on)[first - 1 : noticed_on], first):
        for sign, problem, fix in _COMMON_CAUSES:
            if found := re.search(sign, line):
                return unreadable((number, found.start(1) + 1), problem, fix)
    return None


def _syntax_error(text: str, error: yaml.MarkedYAMLError) -> Refusal:
    assert error.problem_mark
    position = position_of(error.problem_mark)
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and can reach its own limit first
        return refusal_at(position, NESTING.refusal("The document"))
    if text.startswith("\t", error.problem_mark.index):
        return unreadable(position, "YAML can't be indented with a tab", "Indent with spaces.")
    context = f", {error.context} that begins on line {error.context_mark.line + 1}" if error.context_mark else ""
    fix = "Check the indentation and the brackets. Put quotes around text that holds `: `, ` #`, `,`, `[` or `{`."
    return unreadable(position, f"{error.problem}{context}", fix)


def _end_of(text: str) -> Position:
    lines = _LINE_BREAK.split(text)
    return len(lines), len(lines[-1]) + 1
